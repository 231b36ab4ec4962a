#include "routing/routing_table.h"

#include "base/testing.h"

namespace postern::routing {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class Routing : public testing::Test {
 protected:
  static Policy policyFor(tunnel::EgressMode mode) {
    return {.mode = mode,
            .hasKubernetes = true,
            .localNode = "home",
            .serverNames = {"kubernetes", "door.test", "*.doors.test"},
            .serverAddresses = {ip("192.0.2.1")},
            .serviceRanges = {cidr("10.43.0.0/16")},
            .podRanges = {cidr("10.42.0.0/16")}};
  }

  void record(const std::string& name, const std::vector<Ip>& addresses,
              store::NodeState state = store::NodeState::Admitted) {
    table_.setRecord(name, std::make_shared<store::NodeRecord>(name, state, "", addresses));
  }

  static kube::Node nodeAt(std::string_view address, std::vector<Cidr> ranges = {}) {
    return {.internalAddresses = {ip(address)},
            .podRanges = std::move(ranges),
            .carriesPodTraffic = true};
  }

  void join(const std::string& name, std::string_view address, std::vector<Cidr> ranges = {}) {
    record(name, {ip(address)});
    table_.setNode(name, nodeAt(address, std::move(ranges)));
  }

  void runPod(const std::string& key, std::string node, std::string_view address,
              std::string created = "") {
    table_.setPod(key, kube::Pod{std::move(node), std::move(created), {ip(address)}});
  }

  void runOnHost(const std::string& key, std::string node, std::vector<uint16_t> ports,
                 bool isMirror = false) {
    table_.setPod(key, kube::Pod{.node = std::move(node),
                                 .hostPorts = std::move(ports),
                                 .isOnHostNetwork = true,
                                 .isMirror = isMirror});
  }

  void reportHostname(const std::string& name, std::string hostname) {
    kube::Node node = table_.nodeOf(name);
    node.hostname = std::move(hostname);
    table_.setNode(name, node);
  }

  void allowAnyPodAddress() {
    Policy policy = policyFor(tunnel::EgressMode::Pod);
    policy.podRanges.clear();
    table_ = RoutingTable(policy);
  }

  // "NODE>ADDRESS", "direct ADDRESS" or "refuse: REASON".
  [[nodiscard]] std::string to(std::string_view target) const {
    const Route route = table_.route(hostPort(target));
    if (route.action == Route::Action::Refuse) return "refuse: " + route.reason;
    return (route.action == Route::Action::Direct ? "direct " : route.node + ">") +
           route.address.text();
  }

  RoutingTable table_{policyFor(tunnel::EgressMode::Pod)};
};

TEST_F(Routing, EachModeAddsToTheOneBefore) {
  const std::vector<std::string> targets{"shop:22",      "192.168.1.5:10250", "10.42.1.9:80",
                                         "10.42.9.1:80", "192.168.1.5:9100",  "192.168.1.5:22"};
  const std::map<tunnel::EgressMode, size_t> tunnelled{{tunnel::EgressMode::Disabled, 1},
                                                       {tunnel::EgressMode::Agent, 2},
                                                       {tunnel::EgressMode::Pod, 4},
                                                       {tunnel::EgressMode::Cluster, 6}};
  for (const auto& [mode, count] : tunnelled) {
    table_ = RoutingTable(policyFor(mode));
    join("shop", "192.168.1.5", {cidr("10.42.1.0/24")});
    runPod("n/own-ipam", "shop", "10.42.9.1");
    for (size_t i = 0; i < targets.size(); ++i) {
      const std::string dialled =
          i >= 2 ? targets[i] : fmt::format("localhost:{}", hostPort(targets[i]).port);
      EXPECT_EQ(to(targets[i]), i < count ? "shop>" + dialled : "direct " + targets[i])
          << nameOf(mode);
    }
  }
}

TEST_F(Routing, TheEarlierRangeWinsAndAPodBeatsAnyRange) {
  allowAnyPodAddress();
  join("wide", "192.168.1.1", {cidr("10.42.0.0/20"), cidr("fd42::/56")});
  join("narrow", "192.168.1.2", {cidr("10.42.1.0/24"), cidr("fd42:0:0:1::/64")});
  runPod("n/p", "narrow", "10.42.1.7");
  EXPECT_EQ(to("10.42.1.1:80"), "wide>10.42.1.1:80");
  EXPECT_EQ(to("[fd42:0:0:1::5]:80"), "wide>[fd42:0:0:1::5]:80");
  EXPECT_EQ(to("10.42.1.7:80"), "narrow>10.42.1.7:80");
}

TEST_F(Routing, AHostNetworkPodNeedNotDeclareItsPort) {
  join("shop", "192.168.1.5");
  runOnHost("n/gate", "shop", {});
  EXPECT_EQ(to("192.168.1.5:9444"), "shop>192.168.1.5:9444");
  table_.setPod("n/gate", std::nullopt);
  EXPECT_EQ(to("192.168.1.5:9444"), "direct 192.168.1.5:9444");
}

TEST_F(Routing, ANodeMayBeNamedByItsAddress) {
  join("early", "192.168.1.5");
  EXPECT_THAT(table_.vetNewName("192.168.1.5"),
              Fails(Fault::Forbidden, "an address of node early"));
  EXPECT_THAT(table_.vetNewName("192.168.1.6"), Succeeds());

  join("192.168.1.5", "192.168.1.5");
  EXPECT_EQ(to("192.168.1.5:10250"), "192.168.1.5>localhost:10250");
  EXPECT_EQ(to("192.168.1.5:22"), "192.168.1.5>localhost:22");
  runOnHost("n/gate", "192.168.1.5", {});
  EXPECT_EQ(to("192.168.1.5:9444"), "192.168.1.5>192.168.1.5:9444");

  record("192.168.1.6", {}, store::NodeState::Revoked);
  EXPECT_EQ(to("192.168.1.6:10250"), "refuse: node 192.168.1.6 is revoked");
  record("10.43.0.1", {});
  EXPECT_EQ(to("10.43.0.1:443"), "direct 10.43.0.1:443");
}

TEST_F(Routing, TheFirstToReportAHostNameKeepsIt) {
  join("other", "192.168.1.6");
  join("shop", "192.168.1.5");
  reportHostname("shop", "till");
  reportHostname("other", "till");
  EXPECT_EQ(to("till:10250"), "shop>localhost:10250");
  EXPECT_THAT(table_.warningsAbout("shop"), testing::IsEmpty());
  EXPECT_THAT(table_.warningsAbout("other"),
              testing::ElementsAre(HasSubstr("host name till is node shop's")));
  reportHostname("shop", "shop.cloud.test");
  EXPECT_EQ(to("shop.cloud.test:10250"), "shop>localhost:10250");
  EXPECT_EQ(to("till:10250"), "other>localhost:10250");
}

TEST_F(Routing, AKubeletCannotBarANameByChangingItsHostName) {
  join("other", "192.168.1.6");
  reportHostname("other", "till");
  EXPECT_THAT(table_.vetNewName("till"), Fails(Fault::Forbidden, "host name of node other"));
  reportHostname("other", "other.cloud.test");
  EXPECT_THAT(table_.vetNewName("other.cloud.test"), Fails(Fault::Forbidden, "node other"));
  reportHostname("other", "");
  reportHostname("other", "depot");
  EXPECT_THAT(table_.vetNewName("depot"), Succeeds());

  RoutingTable restarted(table_.policy());
  restarted.setNode("other", table_.nodeOf("other"));
  restarted.settle(ClaimOrder::decode(table_.claimOrder().encode()).value());
  EXPECT_THAT(restarted.vetNewName("depot"), Succeeds());

  join("depot", "192.168.1.7");
  EXPECT_EQ(to("depot:10250"), "depot>localhost:10250");
}

TEST_F(Routing, APodInItsOwnNodesRangeTakesOverFromOneThatIsNot) {
  join("other", "192.168.1.6", {cidr("10.42.2.0/24")});
  runPod("n/mirror", "other", "10.42.1.6");
  join("shop", "192.168.1.5", {cidr("10.42.1.0/24")});
  EXPECT_EQ(to("10.42.1.6:443"), "other>10.42.1.6:443");
  runPod("n/hook", "shop", "10.42.1.6");
  EXPECT_EQ(to("10.42.1.6:443"), "shop>10.42.1.6:443");
}

TEST_F(Routing, ARangeThatComesLateTakesNoLivePod) {
  join("other", "192.168.1.6");
  join("shop", "192.168.1.5");
  runPod("n/hook", "shop", "10.42.1.6");
  join("other", "192.168.1.6", {cidr("10.42.0.0/16")});
  runPod("n/mirror", "other", "10.42.1.6");
  EXPECT_EQ(to("10.42.1.6:443"), "shop>10.42.1.6:443");
  EXPECT_THAT(table_.warningsAbout("other"), testing::ElementsAre(HasSubstr("its pod range")));
}

TEST_F(Routing, ANodeJoinsWithoutAPublicAddressThatAnotherHas) {
  join("north", "203.0.113.9");
  std::vector addresses{ip("192.168.7.2"), ip("203.0.113.9"), ip("10.43.0.1")};
  EXPECT_EQ(table_.dropAddressesOfOthers("south", addresses).size(), 1);
  EXPECT_EQ(addresses, (std::vector{ip("192.168.7.2"), ip("10.43.0.1")}));
}

TEST_F(Routing, ALaterReportDoesNotKeepANodeFromItsPublicAddress) {
  table_.setNode("shop", nodeAt("203.0.113.9"));
  table_.setNode("other", nodeAt("203.0.113.9"));
  EXPECT_THAT(table_.vetAddress("shop", ip("203.0.113.9")), Succeeds());
  EXPECT_THAT(table_.vetAddress("other", ip("203.0.113.9")), Fails(Fault::Forbidden, "node shop"));
}

TEST_F(Routing, ANodeGainsNoAddressByDisputingThousands) {
  const auto addressAt = [](int i) { return fmt::format("10.42.{}.{}", i / 250, i % 250); };
  const auto ownerOf = [](int i) { return fmt::format("shop-{}", i / 100); };
  for (int i = 0; i < 5000; i += 100) join(ownerOf(i), fmt::format("192.168.1.{}", i / 100 + 1));
  join("other", "192.168.2.1");
  for (int i = 0; i < 5000; ++i) {
    runPod(fmt::format("n/web-{}", i), ownerOf(i), addressAt(i), "2025");
    runPod(fmt::format("n/older-{}", i), "other", addressAt(i), "2020");
  }
  const ClaimOrder stored = ClaimOrder::decode(table_.claimOrder().encode()).value();
  EXPECT_THAT(stored.overShare, testing::ElementsAre("other"));
  table_.settle(stored);
  for (int i = 0; i < 5000; i += 7)
    ASSERT_EQ(to(addressAt(i) + ":443"), fmt::format("{}>{}:443", ownerOf(i), addressAt(i)));
}

TEST_F(Routing, TheStoredOrderIsBoundedAndNodesTakeTurnsInIt) {
  join("shop", "192.168.1.5");
  join("other", "192.168.1.5");
  for (int i = 0; i < 5000; ++i) {
    const std::string address = fmt::format("10.42.{}.{}", i / 250, i % 250);
    for (const std::string& node : {std::string("other"), fmt::format("ally-{}", i / 200)})
      runPod(fmt::format("{}/{}", node, address), node, address);
  }
  runPod("n/hook", "shop", "10.42.99.9");
  runPod("n/mirror", "other", "10.42.99.9");
  const std::string text = table_.claimOrder().encode();
  EXPECT_LT(text.size(), 256 * 1024);
  const ClaimOrder stored = ClaimOrder::decode(text).value();
  EXPECT_EQ(stored.nodeAddresses.at("192.168.1.5"), (ClaimOrder::Line{"shop", "other"}));
  EXPECT_EQ(stored.podAddresses.at("10.42.99.9"), (ClaimOrder::Line{"n/hook", "n/mirror"}));
  EXPECT_LT(stored.podAddresses.size(), 5000);
  EXPECT_THAT(ClaimOrder::decode(R"({"format": 2})"), Fails(Fault::Conflict, "newer Postern"));
}

TEST_F(Routing, PodsOfANodeWithoutTheLabelAreDialledDirectly) {
  record("shop", {});
  table_.setNode("shop", kube::Node{.podRanges = {cidr("10.42.1.0/24")}});
  EXPECT_EQ(to("10.42.1.1:80"), "direct 10.42.1.1:80");
}

TEST_F(Routing, LocalNodeIsDialledDirectlyEvenWithAnAgent) {
  join("home", "192.168.1.1", {cidr("10.42.0.0/24")});
  EXPECT_EQ(to("home:10250"), "direct 192.168.1.1:10250");
  EXPECT_EQ(to("192.168.1.1:10250"), "direct 192.168.1.1:10250");
  EXPECT_EQ(to("10.42.0.2:80"), "direct 10.42.0.2:80");
}

TEST_F(Routing, NodeWithNoAgentIsDialledAsBeforeByEitherOfItsNames) {
  kube::Node node = nodeAt("192.168.1.9");
  node.hostname = "rack.lan";
  table_.setNode("rack", node);
  EXPECT_EQ(to("rack:10250"), "direct 192.168.1.9:10250");
  EXPECT_EQ(to("rack.lan:10250"), "direct 192.168.1.9:10250");
  EXPECT_THAT(table_.vetNewName("rack.lan"), Fails(Fault::Forbidden, "host name of node rack"));
}

TEST_F(Routing, TheFirstAtAnAddressKeepsItThroughARestartOfItsAgent) {
  join("b", "192.168.1.5");
  join("a", "192.168.1.5");
  record("b", {});
  record("b", {ip("192.168.1.5")});
  EXPECT_EQ(to("192.168.1.5:10250"), "b>localhost:10250");
  EXPECT_EQ(to("a:10250"), "a>localhost:10250");
  EXPECT_THAT(table_.warningsAbout("a"),
              testing::ElementsAre(HasSubstr("192.168.1.5 is node b's")));
  table_.setNode("b", std::nullopt);
  EXPECT_EQ(to("192.168.1.5:10250"), "a>localhost:10250");
}

TEST_F(Routing, APortThatTheClusterRunsAtTwoSitesWithOneAddressIsRefused) {
  join("b", "192.168.1.5");
  join("a", "192.168.1.5");
  runOnHost("n/b", "b", {9100, 9443});
  runOnHost("n/mirror", "a", {9100, 9443}, /*isMirror=*/true);
  EXPECT_EQ(to("192.168.1.5:9100"), "b>192.168.1.5:9100");
  runOnHost("n/a", "a", {9100});
  EXPECT_EQ(to("192.168.1.5:9443"), "b>192.168.1.5:9443");
  for (const char* target : {"192.168.1.5:9100", "192.168.1.5:80"}) {
    EXPECT_THAT(to(target),
                HasSubstr("refuse: the address 192.168.1.5 is shared by nodes a and b"));
  }
}

TEST_F(Routing, ChangedAddressAndPortReplaceTheOldOnes) {
  join("shop", "192.168.1.5");
  record("shop", {ip("192.168.1.6")});
  kube::Node moved = nodeAt("192.168.1.6");
  moved.kubeletPort = 11250;
  table_.setNode("shop", moved);
  EXPECT_EQ(to("192.168.1.6:11250"), "shop>localhost:11250");
  EXPECT_EQ(to("192.168.1.6:10250"), "direct 192.168.1.6:10250");
  EXPECT_EQ(to("192.168.1.5:11250"), "direct 192.168.1.5:11250");
}

TEST_F(Routing, WhatAKubeletWritesOnItsNodeTakesNothingFromAnother) {
  join("victim", "192.168.1.5");
  join("thief", "192.168.1.6");
  for (const char* name : {"victim", "kubernetes", "hook.default.svc"}) {
    kube::Node forged = nodeAt("192.168.1.5", {cidr("0.0.0.0/0")});
    forged.hostname = name;
    table_.setNode("thief", forged);
    EXPECT_THAT(to(std::string(name) + ":10250"), testing::Not(StartsWith("thief")));
  }
  EXPECT_EQ(to("192.168.1.5:10250"), "victim>localhost:10250");
  EXPECT_EQ(to("198.51.100.7:443"), "direct 198.51.100.7:443");
}

TEST_F(Routing, PodCannotTakeAServerServiceNodeOrLoopbackAddress) {
  join("victim", "192.168.1.5");
  join("thief", "192.168.1.6");
  table_.setServiceRanges("kubernetes", {cidr("10.96.0.0/12")});
  for (const std::string address :
       {"192.0.2.1", "10.43.0.1", "10.96.0.10", "192.168.1.5", "127.0.0.1"}) {
    runPod("n/" + address, "thief", address);
    EXPECT_THAT(to(address + ":10250"), testing::Not(StartsWith("thief")));
  }
}

TEST_F(Routing, LaterClaimToAPodAddressWaitsUntilTheFirstIsGone) {
  join("a", "192.168.1.1");
  join("b", "192.168.1.2");
  runPod("n/first", "a", "10.42.0.5");
  runPod("n/second", "b", "10.42.0.5");
  runPod("n/first", "a", "10.42.0.5");
  table_.setNode("rack", nodeAt("10.42.0.5"));
  EXPECT_EQ(to("10.42.0.5:80"), "a>10.42.0.5:80");
  table_.setPod("n/first", std::nullopt);
  EXPECT_EQ(to("10.42.0.5:80"), "b>10.42.0.5:80");
}

TEST_F(Routing, AfterARestartThePodInItsOwnNodesRangeComesFirst) {
  join("thief", "192.168.1.2");
  join("owner", "192.168.1.1", {cidr("10.42.0.0/24")});
  runPod("a/old", "thief", "10.42.0.5", "2020-01-01T00:00:00Z");
  runPod("z/new", "owner", "10.42.0.5", "2026-01-01T00:00:00Z");
  table_.settle();
  EXPECT_EQ(to("10.42.0.5:80"), "owner>10.42.0.5:80");
}

TEST_F(Routing, AfterARestartANewerNodesNarrowerRangeTakesNoLivePod) {
  for (const auto& [name, range, created] :
       {std::tuple("aaa", "10.42.0.5/32", "2026"), std::tuple("aab", "10.42.0.0/24", "2026"),
        std::tuple("owner", "10.42.0.0/24", "2025")}) {
    record(name, {});
    table_.setNode(
        name,
        kube::Node{.podRanges = {cidr(range)}, .carriesPodTraffic = true, .created = created});
    runPod(name, name, "10.42.0.5");
  }
  table_.settle();
  EXPECT_EQ(to("10.42.0.5:80"), "owner>10.42.0.5:80");
  EXPECT_EQ(to("10.42.0.6:80"), "owner>10.42.0.6:80");
}

TEST_F(Routing, AnotherControlPlaneMachinesAddressCannotBeClaimed) {
  kube::Node node = nodeAt("192.168.1.9");
  node.isControlPlane = true;
  table_.setNode("second", node);
  EXPECT_THAT(table_.vetAddress("shop", ip("192.168.1.9")),
              Fails(Fault::Forbidden, "control-plane node second"));
  EXPECT_THAT(table_.vetAddress("second", ip("192.168.1.9")), Succeeds());
  table_.setNode("second", nodeAt("192.168.1.9"));
  EXPECT_THAT(table_.vetAddress("shop", ip("192.168.1.9")), Succeeds());
}

TEST_F(Routing, AnAddressThatANodeGivesTwiceIsNotSharedWithItself) {
  record("shop", {ip("192.168.1.5")});
  kube::Node node = nodeAt("192.168.1.5");
  node.externalAddresses = node.internalAddresses;
  for (int heartbeat = 0; heartbeat < 2; ++heartbeat) {
    table_.setNode("shop", node);
    EXPECT_THAT(to("192.168.1.5:10250"), StartsWith("shop>"));
  }
}

TEST_F(Routing, APodThatIsMadeAgainOnAnotherNodeKeepsItsAddress) {
  join("a", "192.168.1.1");
  join("b", "192.168.1.2");
  runPod("n/p", "a", "10.42.0.5");
  runPod("n/p", "b", "10.42.0.5");
  EXPECT_EQ(to("10.42.0.5:80"), "b>10.42.0.5:80");
}

TEST_F(Routing, OnlyAnAdmittedNodeCountsAsQuarantined) {
  const auto countWith = [&](store::NodeState state, bool isQuarantined) {
    const store::NodeRecord stored{.name = "shop", .state = state, .isQuarantined = isQuarantined};
    table_.setRecord("shop", std::make_shared<store::NodeRecord>(stored));
    table_.setNode("shop", nodeAt("192.168.1.5"));
    return table_.quarantinedCount();
  };
  EXPECT_EQ(countWith(store::NodeState::Admitted, true), 1);
  EXPECT_EQ(countWith(store::NodeState::Revoked, true), 0);
  EXPECT_EQ(countWith(store::NodeState::Admitted, false), 0);
  EXPECT_EQ(countWith(store::NodeState::Admitted, true), 1);
  table_.setRecord("shop", nullptr);
  EXPECT_EQ(table_.quarantinedCount(), 0);
}

TEST_F(Routing, NoPodRouteLeavesThePodNetworkAndTheReasonIsGiven) {
  join("shop", "192.168.1.1", {cidr("10.244.0.0/24")});
  runPod("n/p", "shop", "10.244.0.7");
  EXPECT_EQ(to("10.244.0.1:80"), "direct 10.244.0.1:80");
  EXPECT_EQ(to("10.244.0.7:80"), "direct 10.244.0.7:80");
  EXPECT_THAT(table_.route(hostPort("10.244.0.7:80")).reason,
              HasSubstr("pod n/p reports is outside --cluster-cidr 10.42.0.0/16"));
  EXPECT_THAT(table_.warningsAbout("shop"), testing::ElementsAre(HasSubstr("--cluster-cidr")));
  table_.setPod("n/p", std::nullopt);
  EXPECT_THAT(table_.warningsAbout("shop"), testing::IsEmpty());
}

TEST_F(Routing, RevokedNodeAndItsPodsAreRefused) {
  join("shop", "192.168.1.1", {cidr("10.42.0.0/24")});
  runPod("n/p", "shop", "10.42.0.2");
  record("shop", {}, store::NodeState::Revoked);
  EXPECT_EQ(to("shop:10250"), "refuse: node shop is revoked");
  EXPECT_THAT(to("10.42.0.2:80"), HasSubstr("revoked"));
  EXPECT_EQ(to("10.42.0.3:80"), "direct 10.42.0.3:80");
}

TEST_F(Routing, LoopbackLinkLocalAndStrangeNamesNeedPermission) {
  table_.setNode("rack", nodeAt("169.254.10.1"));
  for (const char* target : {"127.0.0.1:2379", "[::1]:1", "[::ffff:127.0.0.1]:1", "0.0.0.0:1",
                             "[fe80::1]:1", "rack:80"}) {
    EXPECT_THAT(to(target), HasSubstr("only if --direct-cidr lists it")) << target;
  }
  EXPECT_THAT(to("localhost:80"), StartsWith("refuse: no node is named localhost"));

  Policy policy = policyFor(tunnel::EgressMode::Pod);
  policy.directRanges = {cidr("127.0.0.2/32")};
  policy.directNames = {"*.hooks.test"};
  table_ = RoutingTable(policy);
  EXPECT_EQ(to("127.0.0.2:80"), "direct 127.0.0.2:80");
  EXPECT_THAT(to("127.0.0.1:80"), StartsWith("refuse"));
  EXPECT_EQ(to("a.hooks.test:80"), "direct a.hooks.test:80");
  EXPECT_THAT(to("badhooks.test:80"), StartsWith("refuse"));
}

TEST_F(Routing, NodeMayNotClaimWhatBelongsToTheCluster) {
  join("other", "198.51.100.7", {cidr("10.244.1.0/24")});
  const std::map<std::string, std::string> refusals{
      {"192.0.2.1", "of the server"},
      {"10.43.0.1", "Service range"},
      {"10.42.9.9", "pod network"},
      {"127.0.0.1", "loopback"},
      {"198.51.100.7", "public address of node other"}};
  for (const auto& [address, reason] : refusals) {
    EXPECT_THAT(table_.vetAddress("shop", ip(address)), Fails(Fault::Forbidden, reason));
  }
  for (const char* name :
       {"kubernetes", "door.test", "a.doors.test", "a.b.svc", "a.b.svc.cluster.local", "10.43.0.1",
        "10.42.0.1", "192.0.2.1", "127.0.0.1"}) {
    EXPECT_THAT(table_.vetNewName(name), Fails(Fault::Forbidden, "no node may be named")) << name;
  }
  EXPECT_THAT(table_.vetAddress("other", ip("198.51.100.7")), Succeeds());
  // Outside --cluster-cidr, a kubelet's range and pods bar no address.
  runPod("n/p", "other", "10.244.1.3");
  EXPECT_THAT(table_.vetAddress("shop", ip("10.244.1.3")), Succeeds());
  EXPECT_THAT(table_.vetAddress("shop", ip("192.168.1.5")), Succeeds());
}

TEST_F(Routing, AfterARestartAPodRangeTakesNoAddressThatARecordHas) {
  allowAnyPodAddress();
  join("victim", "192.168.1.5");
  join("thief", "192.168.1.6", {cidr("192.168.1.0/24")});
  runPod("n/p", "thief", "192.168.1.5");
  table_.settle();
  EXPECT_EQ(to("192.168.1.5:10250"), "victim>localhost:10250");
}

TEST_F(Routing, AgentsClaimToADirectNameCountsForNothingWhoeverWasFirst) {
  Policy policy = policyFor(tunnel::EgressMode::Pod);
  policy.directNames = {"*.lan"};
  for (const auto& order : {std::array{"rack", "thief"}, std::array{"thief", "rack"}}) {
    table_ = RoutingTable(policy);
    record("thief", {});
    kube::Node node = nodeAt("192.168.1.9");
    node.hostname = "rack.lan";
    for (const char* name : order) table_.setNode(name, node);
    EXPECT_EQ(to("rack.lan:10250"), "direct 192.168.1.9:10250") << order[0];
  }
}

}  // namespace
}  // namespace postern::routing
