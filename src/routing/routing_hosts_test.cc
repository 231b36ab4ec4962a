#include "base/testing.h"
#include "routing/routing_table.h"

namespace postern::routing {
namespace {

class NodeHosts : public testing::Test {
 protected:
  void addNode(const std::string& name, std::string hostname, std::string_view address) {
    table_.setNode(name,
                   kube::Node{.hostname = std::move(hostname), .internalAddresses = {ip(address)}});
  }

  void join(const std::string& name, std::string hostname, std::string_view address) {
    table_.setRecord(name, std::make_shared<store::NodeRecord>(name, store::NodeState::Admitted, "",
                                                               std::vector{ip(address)}));
    addNode(name, std::move(hostname), address);
  }

  // "HOST>OTHER NODE " for each.
  [[nodiscard]] std::string hostsOf(const std::string& name) const {
    std::string text;
    for (const auto& one : table_.hostsOf(name)) text += one.host + ">" + one.otherNode + " ";
    return text;
  }

  RoutingTable table_{Policy{.hasKubernetes = true}};
};

TEST_F(NodeHosts, ALaterNodesAddressOrHostNameLeadsToTheFirst) {
  join("first", "first", "192.168.1.5");
  join("later", "later", "192.168.1.5");
  join("twin", "first", "192.168.1.6");
  EXPECT_EQ(hostsOf("first"), "first> 192.168.1.5> ");
  EXPECT_EQ(hostsOf("later"), "later> 192.168.1.5>first ");
  EXPECT_EQ(hostsOf("twin"), "first>first 192.168.1.6> ");
  EXPECT_EQ(table_.laterNodeAt(hostPort("192.168.1.5:10250")), "later");
  EXPECT_EQ(table_.laterNodeAt(hostPort("192.168.1.6:10250")), std::nullopt);
}

TEST_F(NodeHosts, AMachineWithNoAgentMayHaveTheAddressOfANodeThatWasNeverDeleted) {
  addNode("old", "", "192.168.1.7");
  addNode("new", "", "192.168.1.7");
  EXPECT_EQ(hostsOf("new"), "192.168.1.7> ");
  EXPECT_EQ(table_.laterNodeAt(hostPort("192.168.1.7:10250")), std::nullopt);
  join("remote", "", "192.168.1.7");
  EXPECT_EQ(hostsOf("remote"), "192.168.1.7>old ");
}

TEST_F(NodeHosts, APodThatHasEndedKeepsItsNodeUntilItIsDeleted) {
  table_.setPod("n/job", kube::Pod{.node = "shop"});
  EXPECT_EQ(table_.nodeOfPod("n/job"), "shop");
  table_.setPod("n/job", std::nullopt);
  EXPECT_EQ(table_.size(), 0U);
}

}  // namespace
}  // namespace postern::routing
