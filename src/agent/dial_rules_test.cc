#include "agent/dial_rules.h"

#include "base/testing.h"
#include "base/text.h"

namespace postern::agent {
namespace {

using tunnel::EgressMode;

DialRules shopIn(EgressMode mode) {
  return {.mode = mode,
          .clusterRanges = {cidr("10.42.0.0/16")},
          .node = {.internalAddresses = {ip("192.168.1.5")}, .podRanges = {cidr("10.42.1.0/24")}},
          .pods = {{"n/own-ipam", {.addresses = {ip("172.20.0.1")}}}}};
}

std::string dialled(const DialRules& rules, std::string_view target) {
  return joinWith(textsOf(rules.permit(hostPort(target)).value_or(std::vector<Ip>())), " ");
}

TEST(DialRules, ByDefaultOnlyTheKubeletIsReached) {
  const DialRules rules;
  EXPECT_EQ(dialled(rules, "localhost:10250"), "127.0.0.1 ::1");
  EXPECT_EQ(dialled(rules, "localhost:10010"), "127.0.0.1 ::1");
  EXPECT_THAT(rules.permit(hostPort("localhost:22")),
              Fails(Fault::Forbidden, "--allow 127.0.0.1:22"));
  EXPECT_EQ(dialled(rules, "printer.lan:10250"), "");
}

TEST(DialRules, FollowTheKubeletToANewPort) {
  DialRules rules = shopIn(EgressMode::Agent);
  rules.node.kubeletPort = 11250;
  EXPECT_EQ(dialled(rules, "localhost:11250"), "127.0.0.1 ::1 192.168.1.5");
  EXPECT_EQ(dialled(rules, "localhost:10250"), "");
}

TEST(DialRules, AllowMeansThatAddressAndThatPort) {
  DialRules rules;
  for (const char* text : {"22", "[::1]:80", "192.168.1.9:443"})
    rules.allowed.push_back(parseAllowed(text).value());
  EXPECT_EQ(dialled(rules, "localhost:22"), "127.0.0.1 ::1");
  EXPECT_EQ(dialled(rules, "localhost:80"), "::1");
  EXPECT_EQ(dialled(rules, "localhost:443"), "");
  EXPECT_EQ(dialled(rules, "192.168.1.9:443"), "192.168.1.9");
  EXPECT_EQ(dialled(rules, "192.168.1.9:22"), "");
  EXPECT_THAT(parseAllowed("printer.lan:80"), Fails(Fault::Invalid, "an address or localhost"));
}

TEST(DialRules, EachModeAddsToTheOneBefore) {
  const std::vector<std::string> targets{"10.42.1.9:80",   "172.20.0.1:80", "192.168.1.5:9100",
                                         "192.168.1.5:22", "10.42.7.1:80",  "192.168.1.1:80"};
  const std::map<EgressMode, size_t> allowed{{EgressMode::Disabled, 0},
                                             {EgressMode::Agent, 0},
                                             {EgressMode::Pod, 2},
                                             {EgressMode::Cluster, 5}};
  for (const auto& [mode, count] : allowed) {
    for (size_t i = 0; i < targets.size(); ++i) {
      EXPECT_EQ(shopIn(mode).permit(hostPort(targets[i])).has_value(), i < count) << targets[i];
    }
  }
}

TEST(DialRules, AHostNetworkPodOpensTheNodesAddressButNotItsLoopback) {
  DialRules rules = shopIn(EgressMode::Pod);
  rules.pods["n/gate"].isOnHostNetwork = true;
  EXPECT_EQ(dialled(rules, "192.168.1.5:9444"), "192.168.1.5");
  EXPECT_EQ(dialled(rules, "localhost:9444"), "");
  EXPECT_EQ(dialled(rules, "192.168.1.1:9444"), "");
}

TEST(DialRules, ClusterCannotOpenLoopbackOrLinkLocalAddresses) {
  DialRules rules = shopIn(EgressMode::Cluster);
  rules.clusterRanges = {cidr("0.0.0.0/0")};
  rules.pods["n/forged"].addresses = {ip("127.0.0.1"), ip("169.254.10.1")};
  EXPECT_EQ(dialled(rules, "127.0.0.1:22"), "");
  EXPECT_EQ(dialled(rules, "169.254.10.1:80"), "");
}

}  // namespace
}  // namespace postern::agent
