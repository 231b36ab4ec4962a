#include "podnet/server/forwarder.h"

#include <set>

#include "async/manual_clock.h"
#include "net/testing.h"
#include "podnet/far_end.h"
#include "tunnel/native/server_end.h"

namespace postern::podnet {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// A server with the nodes a, b and c, which have 10.42.1.0/24 and so on. The test is their agents.
class PacketsWhileLoading : public StreamTest {
 protected:
  struct Node : FarEnd {
    Node(PacketsWhileLoading& test, const std::string& name, std::string_view range)
        : FarEnd(unixPair()), dialer(unixPair().first) {
      test.setRecord({.name = name, .keys = {{.fingerprint = "key of " + name}}});
      test.setNode(name, {.podRanges = {cidr(range)}, .created = name});
      test.directory_.write()->agents.add(name, tunnel);
      serve(test.forwarder_.serveNode(name, tunnel, *near));
    }

    [[nodiscard]] Assignment assignment() const { return Assignment::decode(message).value(); }

    tunnel::native::ServerEnd dialer;
    std::shared_ptr<tunnel::Tunnel> tunnel = std::make_shared<tunnel::Tunnel>(dialer, HostPort());
  };

  void setRecord(const store::NodeRecord& record) {
    directory_.write()->table.setRecord(record.name, std::make_shared<store::NodeRecord>(record));
  }
  void setNode(const std::string& name, kube::Node node) {
    directory_.write()->table.setNode(name, std::move(node));
  }
  void sendAs(Node& node, std::string_view capsules) {
    send(*node.own, capsules);
    await(clock_.advance(1ms));
  }
  void from(Node& node, const Datagram& datagram) { sendAs(node, datagram.capsule()); }
  void tell(Node& node, const NodeStatus& status) {
    sendAs(node, Capsule::of(Capsule::kMessage, status.encode()).view());
  }
  [[nodiscard]] std::string metrics() const {
    metrics::Report report;
    forwarder_.report(report);
    return report.text();
  }

  void expectBToBeCutOff(std::string_view why) {
    from(b_, {"10.42.2.2", "10.42.1.2"});
    from(a_, {"10.42.1.2", "10.42.2.2"});
    EXPECT_THAT(a_.packets(), ElementsAre("10.42.2.2>10.42.1.2 unreachable"));
    EXPECT_THAT(b_.packets(), IsEmpty());
    await(clock_.advance(1s));
    EXPECT_THAT(b_.assignment().refusal, HasSubstr(why));
  }

  ManualClock clock_;
  routing::SharedDirectory directory_{routing::Policy{
      .hasKubernetes = true, .hasPodNetwork = true, .podRanges = {cidr("10.42.0.0/16")}}};
  Hub hub_{directory_};
  Forwarder forwarder_{hub_};
  Node a_{*this, "a", "10.42.1.0/24"};
  Node b_{*this, "b", "10.42.2.0/24"};
  Node c_{*this, "c", "10.42.3.0/24"};
};

class PacketForwarding : public PacketsWhileLoading {
 protected:
  void SetUp() override {
    directory_.write()->table.settle();
    await(clock_.advance(1s));
  }
};

TEST_F(PacketsWhileLoading, NoNodeIsToldThatItHasNoRangeAndNothingPasses) {
  directory_.write()->table.setNode("a", std::nullopt);
  from(b_, {"10.42.2.2", "10.42.3.2"});
  await(clock_.advance(1s));
  EXPECT_EQ(a_.message, "");
  EXPECT_THAT(b_.packets(), ElementsAre("10.42.3.2>10.42.2.2 unreachable"));
  EXPECT_THAT(c_.packets(), IsEmpty());

  setNode("a", {.podRanges = {cidr("10.42.1.0/24")}});
  directory_.write()->table.settle();
  await(clock_.advance(1s));
  EXPECT_THAT(a_.assignment().ranges, ElementsAre(cidr("10.42.1.0/24")));
  from(b_, {"10.42.2.2", "10.42.3.2"});
  EXPECT_EQ(c_.packets().size(), 1);
}

TEST_F(PacketForwarding, EachPacketOfABatchGoesToItsOwnerInOrder) {
  const Datagram segment = Datagram::segment("10.42.1.2", "10.42.2.2", 30'000);
  sendAs(a_, Datagram{"10.42.1.2", "10.42.2.2", "one"}.capsule() +
                 Datagram{"10.42.1.2", "10.42.3.2", "two"}.capsule() +
                 segment.capsule().substr(0, 1000));
  sendAs(a_, segment.capsule().substr(1000) + std::string(Capsule::of(9, "unknown").view()) +
                 Datagram{"10.42.1.3", "10.42.2.9", "three"}.capsule());
  EXPECT_THAT(b_.packets(), ElementsAre("10.42.1.2>10.42.2.2 one", describe(segment.bytes()),
                                        "10.42.1.3>10.42.2.9 three"));
  EXPECT_THAT(c_.packets(), ElementsAre("10.42.1.2>10.42.3.2 two"));
  EXPECT_THAT(metrics(), HasSubstr("postern_pod_packets_total 4"));
}

TEST_F(PacketForwarding, AForgedOrMalformedPacketGoesNowhere) {
  from(a_, {"10.42.3.2", "10.42.2.2"});
  from(a_, {"10.42.9.2", "10.42.2.2"});
  from(a_, {"192.168.1.10", "10.42.2.2"});
  from(a_, {.from = "10.42.1.2", .to = "10.42.2.2", .flags = 1});
  for (Node* node : {&a_, &b_, &c_}) EXPECT_THAT(node->packets(), IsEmpty());
  EXPECT_THAT(metrics(), HasSubstr("{reason=\"source\"} 3"));
  EXPECT_THAT(metrics(), HasSubstr("{reason=\"malformed\"} 1"));
}

TEST_F(PacketForwarding, ARevocationHoldsFromTheNextPacket) {
  from(b_, {"10.42.2.2", "10.42.1.2"});
  EXPECT_EQ(a_.packets().size(), 1);
  setRecord({.name = "b", .state = store::NodeState::Revoked});
  expectBToBeCutOff("not admitted");
}

TEST_F(PacketForwarding, AQuarantineCountsByTheRecordAndByTheTaint) {
  setRecord({.name = "b", .isQuarantined = true});
  expectBToBeCutOff("quarantine");
  setRecord({.name = "b"});
  from(b_, {"10.42.2.2", "10.42.1.2"});
  EXPECT_EQ(a_.packets().size(), 1);
  setNode("b", {.podRanges = {cidr("10.42.2.0/24")}, .isQuarantined = true});
  expectBToBeCutOff("quarantine");
}

TEST_F(PacketForwarding, ALaterRangeThatTouchesAnothersIsOfNoUse) {
  for (const std::string_view range : {"10.42.1.0/24", "10.42.1.128/25", "10.42.0.0/17"}) {
    setNode("b", {.podRanges = {cidr(range)}});
    from(b_, {"10.42.1.200", "10.42.3.2"});
    from(b_, {"10.42.0.2", "10.42.3.2"});
    from(c_, {"10.42.3.2", "10.42.1.200"});
    await(clock_.advance(1s));
    EXPECT_THAT(c_.packets(), IsEmpty());
    EXPECT_THAT(a_.packets(), ElementsAre("10.42.3.2>10.42.1.200 payload!"));
    EXPECT_THAT(b_.assignment().refusal, HasSubstr("overlaps that of Node a"));
  }
  setNode("b", {.podRanges = {cidr("192.168.1.0/24")}});
  expectBToBeCutOff("outside --cluster-cidr");
}

TEST_F(PacketForwarding, ANodeIsToldWhenTheRangeThatItsOwnTouchedIsGone) {
  for (const std::string_view range : {"10.42.1.0/24", "10.42.1.128/25", "10.42.0.0/23"}) {
    setNode("b", {});
    setNode("a", {.podRanges = {cidr("10.42.1.0/24")}});
    setNode("b", {.podRanges = {cidr(range)}});
    await(clock_.advance(1s));
    EXPECT_THAT(b_.assignment().ranges, IsEmpty());
    setNode("a", {});
    await(clock_.advance(1s));
    EXPECT_THAT(b_.assignment().ranges, ElementsAre(cidr(range)));
  }
}

TEST_F(PacketForwarding, ANodeWhoseLinkHasStalledOrEndedIsUnreachable) {
  directory_.write()->agents.noteStall("b", *b_.tunnel, true);
  finish(*c_.own);
  await(clock_.advance(1ms));
  from(a_, {"10.42.1.2", "10.42.2.2"});
  from(a_, {"10.42.1.2", "10.42.3.2"});
  EXPECT_THAT(a_.packets(),
              ElementsAre("10.42.2.2>10.42.1.2 unreachable", "10.42.3.2>10.42.1.2 unreachable"));
  directory_.write()->agents.noteStall("b", *b_.tunnel, false);
  from(a_, {"10.42.1.2", "10.42.2.2"});
  EXPECT_EQ(b_.packets().size(), 1);
}

TEST_F(PacketForwarding, ANeighbourIsVouchedForByItsKeyAndForAsLongAsItIsAdmitted) {
  const auto vouched = [this] {
    std::vector<std::string> ranges;
    for (const auto& one : a_.assignment().neighbours)
      ranges.push_back(one.ranges.empty() ? "none" : one.ranges.front().text());
    return ranges;
  };
  tell(a_, {"", {{"b", "key of b"}, {"c", "key of b"}, {"a", "key of a"}, {"d", ""}}});
  EXPECT_THAT(vouched(), ElementsAre("10.42.2.0/24", "none", "none", "none"));
  setRecord({.name = "b", .state = store::NodeState::Revoked});
  await(clock_.advance(1s));
  EXPECT_THAT(vouched(), ElementsAre("none", "none", "none", "none"));
}

TEST_F(PacketForwarding, NodesThatMayUseTheNetworkShareALanSecretThatFollowsTheKey) {
  setRecord({.name = "c", .state = store::NodeState::Revoked});
  std::set<std::string> secrets{""};
  for (int rotation = 0; rotation < 2; ++rotation) {
    hub_.useKey(pki::Key::generate());
    await(clock_.advance(1s));
    EXPECT_TRUE(secrets.insert(a_.assignment().lanSecret).second);
    EXPECT_EQ(b_.assignment().lanSecret, a_.assignment().lanSecret);
    EXPECT_THAT(c_.assignment().lanSecret, IsEmpty());
  }
}

TEST_F(PacketForwarding, ANodeReportsNoMoreLinksThanNeighbours) {
  tell(a_, {.neighbours = {{"b", "key of b"}}, .links = 1000});
  tell(b_, {.neighbours = {{"a", "key of a"}}, .links = 1});
  metrics::Report report;
  hub_.report(report);
  EXPECT_THAT(report.text(), HasSubstr("postern_pod_lan_links 2\n"));
}

TEST_F(PacketForwarding, AMalformedMessageEndsTheStream) {
  tell(a_, {"no nft"});
  EXPECT_EQ(hub_.statusOf(*a_.tunnel).value().trouble, "no nft");
  sendAs(a_, Capsule::of(Capsule::kMessage, "{").view());
  EXPECT_THAT(a_.end.value(), Fails(Fault::Invalid, ""));
  EXPECT_EQ(hub_.statusOf(*a_.tunnel), std::nullopt);
}

}  // namespace
}  // namespace postern::podnet
