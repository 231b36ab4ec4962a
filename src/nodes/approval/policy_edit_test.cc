#include "nodes/approval/policy_edit.h"

#include "base/testing.h"

namespace postern::approval {
namespace {

using testing::ElementsAre;

// As the API server would apply the patch.
void commit(json::Value& policy, const Result<PolicyEdit>& edit) {
  policy.as_object()["metadata"] = edit.value().patch.at("metadata");
  for (const auto& side : edit->patch.at("spec").as_object())
    policy.at("spec").as_object()[side.key()] = side.value();
}

json::Value ingressPolicy(std::string_view from) {
  return json::parse(
             fmt::format(
                 R"({{"spec": {{"policyTypes": ["Ingress"], "ingress": [{{"from": {}}}]}}}})",
                 from))
      .value();
}

std::vector<std::string> blocksIn(const json::Value& policy) {
  std::vector<std::string> blocks;
  for (const json::Value& peer : json::items(policy, "/spec/ingress/0/from"))
    blocks.push_back(json::text(peer, "/ipBlock/cidr"));
  return blocks;
}

TEST(PolicyEdit, ExceptsEachFamilyFromItsOwnBlockAndPrunesOnlyItsOwn) {
  json::Value policy = json::parse(R"({"spec": {"policyTypes": ["Egress"], "egress": [
    {"ports": [{"port": 53}]},
    {"to": [{"ipBlock": {"cidr": "0.0.0.0/0", "except": ["192.0.2.1/32"]}},
            {"ipBlock": {"cidr": "::/0"}}, {"ipBlock": {"cidr": "192.0.2.0/24"}}]}]}})")
                           .value();
  const Ranges nodes{"192.0.2.1/32", "192.0.2.2/32", "fd00::1/128"};
  commit(policy, exceptFromEgress(policy, nodes));
  const auto except = [&](int peer) {
    return json::texts(policy, fmt::format("/spec/egress/1/to/{}/ipBlock/except", peer));
  };
  EXPECT_THAT(except(0), ElementsAre("192.0.2.1/32", "192.0.2.2/32"));
  EXPECT_THAT(except(1), ElementsAre("fd00::1/128"));
  EXPECT_THAT(except(2), ElementsAre());
  EXPECT_EQ(json::number(policy, "/spec/egress/0/ports/0/port"), 53);
  EXPECT_TRUE(exceptFromEgress(policy, nodes)->patch.is_null());

  commit(policy, exceptFromEgress(policy, {}));
  EXPECT_THAT(except(0), ElementsAre("192.0.2.1/32"));
  EXPECT_THAT(except(1), ElementsAre());
}

TEST(PolicyEdit, NeverRemovesARangeThatTheUserWroteInAnyBlock) {
  json::Value policy = json::parse(R"({"spec": {"policyTypes": ["Egress"], "egress": [
    {"to": [{"ipBlock": {"cidr": "0.0.0.0/0", "except": ["192.0.2.1/32"]}}]},
    {"to": [{"ipBlock": {"cidr": "0.0.0.0/0"}}]}]}})")
                           .value();
  commit(policy, exceptFromEgress(policy, {"192.0.2.1/32"}));
  EXPECT_TRUE(exceptFromEgress(policy, {"192.0.2.1/32"})->patch.is_null());
  EXPECT_THAT(exceptFromEgress(policy, {})->removed, ElementsAre());

  policy.at("spec").at("egress").as_array().emplace_back(json::Object());
  EXPECT_THAT(exceptFromEgress(policy, {}), Fails(Fault::Invalid, "allows everything"));
}

TEST(PolicyEdit, KeepsASourceWhileAnyNodeHasIt) {
  json::Value policy = ingressPolicy(R"([{"podSelector": {}}])");
  const RangesByNode both{{"a", {"10.0.0.1/32", "10.0.0.2/32"}}, {"b", {"10.0.0.2/32"}}};
  commit(policy, allowInIngress(policy, both));
  EXPECT_THAT(blocksIn(policy), ElementsAre("", "10.0.0.1/32", "10.0.0.2/32"));
  EXPECT_EQ(sourcesAllowedIn(policy), both);
  EXPECT_TRUE(allowInIngress(policy, both)->patch.is_null());

  const auto edit = allowInIngress(policy, {{"b", {"10.0.0.2/32"}}});
  EXPECT_THAT(edit->removed, ElementsAre("10.0.0.1/32"));
  commit(policy, edit);
  EXPECT_THAT(blocksIn(policy), ElementsAre("", "10.0.0.2/32"));
}

TEST(PolicyEdit, NeverNarrowsOrOpensAWholeRule) {
  const RangesByNode one{{"a", {"10.0.0.1/32"}}};
  EXPECT_THAT(allowInIngress(ingressPolicy("[]"), one), Fails(Fault::Invalid, "allows everyone"));
  EXPECT_THAT(exceptFromEgress(ingressPolicy("[]"), {}), Fails(Fault::Invalid, "lack Egress"));

  json::Value policy = ingressPolicy(R"([{"podSelector": {}}])");
  commit(policy, allowInIngress(policy, one));
  json::Array& from = policy.at("spec").at("ingress").at(0).at("from").as_array();
  from.erase(from.begin());
  EXPECT_THAT(allowInIngress(policy, {}), Fails(Fault::Invalid, "left empty"));
}

}  // namespace
}  // namespace postern::approval
