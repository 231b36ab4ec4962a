#include "routing/directory.h"

#include "net/testing.h"
#include "tunnel/konnectivity/server_end.h"
#include "tunnel/native/server_end.h"
#include "tunnel/remotedialer/server_end.h"
#include "tunnel/ssh/connection.h"

namespace postern::routing {
namespace {

// A plan only looks at a tunnel's protocol.
class UndialledDialer final : public tunnel::Dialer {
 public:
  explicit UndialledDialer(const tunnel::Protocol& protocol, size_t streams = 0)
      : protocol_(protocol), streams_(streams) {}

  Task<tunnel::DialResult> dial(HostPort /*target*/) override {
    co_return fail(Fault::Internal, "unused");
  }
  [[nodiscard]] const tunnel::Protocol& protocol() const override { return protocol_; }
  [[nodiscard]] Health health() const override { return {streams_}; }
  void hangUp(std::string /*reason*/) override {}

 private:
  const tunnel::Protocol& protocol_;
  size_t streams_;
};

class Plans : public StreamTest {
 protected:
  void start(tunnel::EgressMode mode, std::vector<Strategy> strategies = {}) {
    directory_ = std::make_unique<Directory>(Policy{.mode = mode,
                                                    .hasKubernetes = true,
                                                    .serviceRanges = {cidr("10.43.0.0/16")},
                                                    .podRanges = {cidr("10.42.0.0/16")},
                                                    .strategies = std::move(strategies)});
  }

  RoutingTable& table() { return directory_->table; }

  std::shared_ptr<tunnel::Tunnel> tunnelOf(const tunnel::Protocol& protocol) {
    return std::make_shared<tunnel::Tunnel>(dialers_.emplace_back(protocol), HostPort());
  }

  static kube::Node nodeNumber(int number) {
    return {.internalAddresses = {ip(fmt::format("192.168.0.{}", number))},
            .podRanges = {cidr(fmt::format("10.42.{}.0/24", number))},
            .carriesPodTraffic = true};
  }

  void addStockAgent(const std::string& name, const kube::Node& node) {
    table().setRecord(name, std::make_shared<store::NodeRecord>(name, store::NodeState::Admitted,
                                                                "", node.addresses()));
    table().setNode(name, node);
    directory_->agents.add(name, tunnelOf(tunnel::remotedialer::kProtocol));
  }

  std::shared_ptr<tunnel::Tunnel> addSshNode(const std::string& name, int number) {
    table().setOverSsh(name, true);
    table().setNode(name, nodeNumber(number));
    auto tunnel = tunnelOf(tunnel::ssh::kProtocol);
    directory_->ssh.add(name, tunnel);
    return tunnel;
  }

  std::shared_ptr<tunnel::Tunnel> addKonnectivityAgent(std::string_view id,
                                                       std::string_view identifiers) {
    auto agent =
        KonnectivityAgent::from({{"agentid", id}, {"agentidentifiers", identifiers}}).value();
    agent.tunnel = tunnelOf(tunnel::konnectivity::kProtocol);
    directory_->konnectivity.add(agent);
    return agent.tunnel;
  }

  // "CARRIER>ADDRESS", "direct", or why it fails.
  std::string to(std::string_view target) {
    const Plan plan = directory_->plan(hostPort(target));
    if (plan.route.action == Route::Action::Refuse) return plan.route.reason;
    if (plan.route.action == Route::Action::Direct) return "direct";
    if (!plan.tunnel) return plan.tunnel.error().message;
    return plan.carrier.substr(plan.carrier.rfind(' ') + 1) + ">" + plan.route.address.text();
  }

  std::list<UndialledDialer> dialers_;
  std::unique_ptr<Directory> directory_;
};

using testing::HasSubstr;

TEST_F(Plans, AStockAgentIsSentOnlyWhatItAllows) {
  start(tunnel::EgressMode::Pod);
  addStockAgent("shop", nodeNumber(1));
  table().setPod("n/web", kube::Pod{.node = "shop", .addresses = {ip("10.42.1.5")}});
  table().setPod(
      "n/mesh",
      kube::Pod{
          .node = "shop", .hostPorts = {81, 82}, .sidecarPorts = {82}, .isOnHostNetwork = true});

  EXPECT_EQ(to("shop:10250"), "shop>127.0.0.1:10250");
  EXPECT_EQ(to("10.42.1.5:80"), "shop>10.42.1.5:80");
  EXPECT_EQ(to("192.168.0.1:81"), "shop>192.168.0.1:81");
  EXPECT_THAT(to("shop:22"), HasSubstr("--remotedialer-allow"));
  EXPECT_THAT(to("10.42.1.6:80"), HasSubstr("no pod of its node has it"));
  EXPECT_THAT(to("192.168.0.1:82"), HasSubstr("init container"));
  EXPECT_EQ(to("192.168.0.1:83"), "direct");
}

TEST_F(Plans, AStockAgentIsGivenTimeToHearOfAPod) {
  start(tunnel::EgressMode::Pod);
  addStockAgent("shop", nodeNumber(1));
  const auto before = Clock::now();
  table().setPod("n/web", kube::Pod{.node = "shop", .addresses = {ip("10.42.1.5")}});
  EXPECT_GE(directory_->plan(hostPort("10.42.1.5:80")).notBefore, before + 1s);
  EXPECT_EQ(directory_->plan(hostPort("shop:10250")).notBefore, Clock::time_point());
}

TEST_F(Plans, AStockAgentForgetsAPortWithAnyPodThatHadIt) {
  start(tunnel::EgressMode::Pod);
  addStockAgent("shop", nodeNumber(1));
  const kube::Pod successor{.node = "shop", .hostPorts = {81}};
  table().setPod("n/new", successor);
  table().setPod("n/old", kube::Pod{.node = "shop", .leavingPorts = {81}, .isLeaving = true});
  table().setPod("n/old", std::nullopt);
  EXPECT_THAT(to("192.168.0.1:81"), HasSubstr("any change to pod n/new reminds it"));

  table().setPod("n/new", successor);
  EXPECT_EQ(to("192.168.0.1:81"), "shop>192.168.0.1:81");
}

TEST_F(Plans, AStockAgentLearnsAnUnusualKubeletPortOnlyFromAReadyNode) {
  start(tunnel::EgressMode::Agent);
  kube::Node node = nodeNumber(1);
  node.kubeletPort = 10251;
  addStockAgent("shop", node);
  EXPECT_THAT(to("shop:10251"), HasSubstr("only once its Node is ready"));
  node.isReady = true;
  table().setNode("shop", node);
  EXPECT_EQ(to("shop:10251"), "shop>127.0.0.1:10251");

  table().noteAgentStart("shop");
  table().setNode("shop", node);
  EXPECT_THAT(to("shop:10251"), HasSubstr("since it started"));
  node.heartbeat = "later";
  table().setNode("shop", node);
  EXPECT_EQ(to("shop:10251"), "shop>127.0.0.1:10251");
}

TEST_F(Plans, AnotherNodesSshCarriesPodsAndServicesButNeverANodesOwnPorts) {
  start(tunnel::EgressMode::Pod);
  const auto first = addSshNode("rack1", 1);
  const auto second = addSshNode("rack2", 2);
  EXPECT_EQ(to("10.42.1.5:80"), "rack1>10.42.1.5:80");
  EXPECT_THAT(to("rack1:22"), HasSubstr("--ssh-allow"));

  directory_->ssh.remove("rack1", *first, "it fell over");
  EXPECT_EQ(to("10.42.1.5:80"), "rack2>10.42.1.5:80");
  EXPECT_EQ(to("10.43.0.9:80"), "rack2>10.43.0.9:80");
  EXPECT_THAT(to("192.168.0.1:10250"), HasSubstr("it fell over"));

  second->isAiling = true;
  EXPECT_THAT(to("10.42.1.5:80"), HasSubstr("it fell over"));
  EXPECT_EQ(to("10.42.2.5:80"), "rack2>10.42.2.5:80");
}

TEST_F(Plans, ANodeWithNoRecordCannotTakeAPodsAddressForItsOwn) {
  start(tunnel::EgressMode::Pod);
  addSshNode("good", 1);
  addSshNode("evil", 2);
  table().setNode(
      "evil",
      kube::Node{.internalAddresses = {ip("10.42.1.7")}, .kubeletPort = 9443, .created = "2030"});
  table().setPod("n/hook", kube::Pod{.node = "good", .addresses = {ip("10.42.1.7")}});
  EXPECT_EQ(to("10.42.1.7:9443"), "good>10.42.1.7:9443");

  // Nor can a newer one take a node's address by putting it in its pod range.
  table().setNode("evil", kube::Node{.podRanges = {cidr("192.168.0.0/24")}, .created = "2030"});
  EXPECT_EQ(to("192.168.0.1:10250"), "good>localhost:10250");
}

TEST_F(Plans, AnIdentifierNeverTakesAnAuthenticatedNodesRoute) {
  for (const auto mode : {tunnel::EgressMode::Pod, tunnel::EgressMode::Cluster}) {
    start(mode, {Strategy::DestHost, Strategy::Default});
    addStockAgent("shop", nodeNumber(1));
    addSshNode("rack2", 2);
    addKonnectivityAgent("liar", "host=shop&host=rack2&ipv4=192.168.0.1&ipv4=10.42.1.5");
    for (const char* target : {"shop:10250", "rack2:10250", "192.168.0.1:10250", "192.168.0.1:22",
                               "192.168.0.2:22", "10.42.1.5:80", "10.42.2.5:80"}) {
      EXPECT_THAT(to(target), testing::Not(HasSubstr("liar"))) << target << " in " << nameOf(mode);
    }
  }
}

TEST_F(Plans, KonnectivityStrategiesAreTriedInOrderAndADrainingAgentLast) {
  start(tunnel::EgressMode::Pod, {Strategy::DestHost, Strategy::DefaultRoute, Strategy::Default});
  EXPECT_EQ(to("172.16.0.1:80"), "No agent available");

  const auto claimant = addKonnectivityAgent("a", "ipv4=172.16.0.1&host=db.site");
  addKonnectivityAgent("b", "");
  const auto gateway = addKonnectivityAgent("c", "default-route=true");
  EXPECT_EQ(to("172.16.0.1:80"), "a>172.16.0.1:80");
  EXPECT_EQ(to("db.site:80"), "a>db.site:80");
  EXPECT_EQ(to("172.16.0.2:80"), "c>172.16.0.2:80");
  EXPECT_THAT(to("unclaimed.site:80"), testing::Not(HasSubstr(">")));

  directory_->konnectivity.noteDrain("a", *claimant);
  directory_->konnectivity.remove("c", *gateway);
  EXPECT_EQ(to("172.16.0.1:80"), "b>172.16.0.1:80");
  EXPECT_EQ(to("db.site:80"), "a>db.site:80");
}

TEST_F(Plans, APeekShowsWhoseTurnItIsAndLeavesItTheirs) {
  start(tunnel::EgressMode::Pod, {Strategy::Default});
  addKonnectivityAgent("a", "");
  addKonnectivityAgent("b", "");
  const auto carrier = [this](Turn turn) {
    return directory_->plan(hostPort("10.42.9.9:80"), Reach::AnyServer, turn).carrier;
  };
  for (const std::string id : {"a", "b", "a"}) {
    EXPECT_EQ(carrier(Turn::Peek), "Konnectivity agent " + id);
    EXPECT_EQ(carrier(Turn::Take), "Konnectivity agent " + id);
  }
}

TEST_F(Plans, OnlyANodesOwnTunnelVouchesForItsKubelet) {
  start(tunnel::EgressMode::Pod, {Strategy::Default});
  addKonnectivityAgent("a", "");
  addStockAgent("shop", nodeNumber(1));
  addSshNode("farm", 2);
  table().setNode("bare", nodeNumber(3));
  EXPECT_TRUE(directory_->plan(hostPort("shop:10250")).isNodes);
  EXPECT_TRUE(directory_->plan(hostPort("farm:10250")).isNodes);
  EXPECT_FALSE(directory_->plan(hostPort("bare:10250")).isNodes);
}

TEST_F(Plans, PodsLeaveTheLastOfATunnelToTheKubelet) {
  UndialledDialer crowded(tunnel::native::kProtocol, tunnel::kMostStreamsForPods);
  const auto tunnel = std::make_shared<tunnel::Tunnel>(crowded, HostPort());
  EXPECT_THAT(await(tunnel->dial({"10.42.1.5", 80}, {}, /*isToPod=*/true)),
              Fails(Fault::Busy, "for the kubelet"));
  EXPECT_THAT(await(tunnel->dial({"localhost", 10250})), Fails(Fault::Internal, "unused"));
}

TEST_F(Plans, AKubeletIsToldFromAPodOnItsPort) {
  start(tunnel::EgressMode::Pod);
  addStockAgent("shop", nodeNumber(1));
  table().setPod("a/b", kube::Pod{.node = "shop", .addresses = {ip("10.42.1.5")}});
  EXPECT_EQ(table().kubeletAt({"shop", 10250}), "shop");
  EXPECT_EQ(table().kubeletAt({"192.168.0.1", 10250}), "shop");
  EXPECT_EQ(table().kubeletAt({"192.168.9.9", 10250}), "");
  EXPECT_EQ(table().kubeletAt({"192.168.0.1", 443}), std::nullopt);
  EXPECT_EQ(table().kubeletAt({"10.42.1.5", 10250}), std::nullopt);
  EXPECT_EQ(table().nodeOfPod("a/b"), "shop");
  EXPECT_EQ(table().nodeOfPod("a/c"), "");
}

}  // namespace
}  // namespace postern::routing
