#include "tenant/sync/kinds/policy_spec.h"

#include "base/json_edit.h"
#include "base/testing.h"

namespace postern::tenant::sync {
namespace {

using testing::HasSubstr;

class PolicySpec : public testing::Test {
 protected:
  [[nodiscard]] json::Array rulesFor(std::string_view direction, std::string_view rule) const {
    json::Value policy = json::parse(R"({"metadata": {"namespace": "shop"}})").value();
    const std::string pointer = fmt::format("/{}", direction);
    json::put(policy, "/spec" + pointer, json::Array(1, json::parse(rule).value()));
    const PolicyInputs inputs{names_, fence_, namespaces_, Ip::parse("10.43.0.2"),
                              Ip::parse("10.43.0.3")};
    return json::items(policySpecOnHost(policy, inputs).value(), pointer);
  }

  const TenantSpec tenantSpec_{.name = "vc",
                               .controlNamespace = "postern-vc",
                               .hostNamespace = "host",
                               .allowedRanges = {"10.9.0.0/24"},
                               .ingressSources = {"edge", "192.0.2.0/24"}};
  const Names names_{tenantSpec_};
  const Fence fence_{tenantSpec_};
  const std::map<std::string, kube::Labels> namespaces_{
      {"kube-system", {{"kubernetes.io/metadata.name", "kube-system"}}},
      {"till", {{"cash", "yes"}}}};
};

TEST_F(PolicySpec, ARuleThatAllowsAllAllowsOnlyWhatTheFenceDoes) {
  for (const std::string_view direction : {"ingress", "egress"}) {
    for (const json::Value& rule : rulesFor(direction, "{}")) {
      const json::Array& peers = json::items(rule, direction == "egress" ? "/to" : "/from");
      EXPECT_FALSE(peers.empty());
      for (const json::Value& peer : peers) {
        EXPECT_NE(json::at(peer, "/namespaceSelector"), json::Value(json::Object()));
        if (!json::text(peer, "/ipBlock/cidr").ends_with(".0/0")) continue;
        EXPECT_THAT(json::texts(peer, "/ipBlock/except"), testing::Contains("169.254.0.0/16"));
      }
    }
  }
}

TEST_F(PolicySpec, OneThatWouldBeHugeOnTheHostIsRefused) {
  const json::Object nowhere{{"ipBlock", json::Object{{"cidr", "169.254.0.0/16"}}}};
  for (const json::Object& rule : {json::Object(), {{"to", json::Array(1, nowhere)}}}) {
    json::Value policy;
    json::put(policy, "/spec/egress", json::Array(20'000, rule));
    EXPECT_THAT(policySpecOnHost(policy, {names_, fence_, namespaces_}),
                Fails(Fault::Forbidden, "split it"));
  }
}

TEST_F(PolicySpec, ABlockIsCutToTheFenceAndARuleWithNothingLeftIsDropped) {
  EXPECT_EQ(json::serialize(rulesFor("egress", R"({"to": [{"ipBlock": {"cidr": "10.9.0.0/16",
                "except": ["10.9.0.128/25", "10.9.7.0/24"]}}]})")),
            R"([{"to":[{"ipBlock":{"cidr":"10.9.0.0/24","except":["10.9.0.128/25"]}}]}])");
  for (const char* peer : {R"({"ipBlock": {"cidr": "169.254.169.254/32"}})",
                           R"({"ipBlock": {"cidr": "10.9.0.0/16", "except": ["10.9.0.0/20"]}})",
                           R"({"namespaceSelector": {"matchLabels": {"no": "such"}}})"}) {
    EXPECT_EQ(rulesFor("egress", fmt::format(R"({{"to": [{}]}})", peer)), json::Array()) << peer;
  }
}

TEST_F(PolicySpec, NamespacesAreThoseOfTheTenantAndThoseThatTheOperatorLetsIn) {
  const auto from = [this](std::string_view labels) {
    return json::serialize(rulesFor(
        "ingress",
        fmt::format(R"({{"from": [{{"namespaceSelector": {{"matchLabels": {}}}}}]}})", labels)));
  };
  EXPECT_THAT(from(R"({"cash": "yes"})"), HasSubstr(R"("values":["till"])"));
  EXPECT_THAT(from(R"({"kubernetes.io/metadata.name": "edge"})"), HasSubstr(R"(name":"edge")"));
  EXPECT_EQ(from(R"({"kubernetes.io/metadata.name": "tenant-other"})"), "[]");
}

TEST_F(PolicySpec, TheUsualRulesForDnsAndTheApiLeadToTheControlPlane) {
  const json::Array dns = rulesFor("egress", R"({"ports": [{"protocol": "UDP", "port": 53}], "to": [
      {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}},
       "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}}}]})");
  EXPECT_EQ(dns.back(), fence_.toDns);
  const json::Array api = rulesFor("egress", R"({"ports": [{"protocol": "TCP", "port": 443}],
                                                 "to": [{"ipBlock": {"cidr": "10.43.0.2/32"}}]})");
  EXPECT_EQ(api, fence_.toApi);
  EXPECT_EQ(rulesFor("egress", R"({"ports": [{"protocol": "TCP", "port": 80}]})").size(), 1);
}

}  // namespace
}  // namespace postern::tenant::sync
