#include "nodes/approval/host/firewall_rules.h"

#include "base/file.h"
#include "base/testing.h"
#include "nodes/approval/host/management_access.h"
#include "nodes/approval/host/ruleset.h"

namespace postern::host {
namespace {

using testing::HasSubstr;

Result<FirewallRules> rulesIn(std::string_view text) {
  return FirewallRules::from(json::parse(text).value());
}

std::string textFor(std::string_view rules) { return rulesetFor(rulesIn(rules).value()); }

TEST(FirewallRules, OrderRepeatsAndSpellingMakeNoDifference) {
  EXPECT_EQ(textFor(R"({"peers":["10.0.0.2","FD00:0::1","::ffff:10.0.0.1","10.0.0.2/32"],
                        "closedTcpPorts":["81",80,81]})"),
            textFor(R"({"closedTcpPorts":[80,81],"peers":["10.0.0.1","10.0.0.2","fd00::1"]})"));
}

TEST(FirewallRules, EachFamilyHasItsSetAndControllersArePeers) {
  const std::string text =
      textFor(R"({"peers":["10.0.0.2","fd00::2"],"controllers":["10.0.0.1"]})");
  EXPECT_THAT(text, HasSubstr("peers4 { type ipv4_addr; elements = { 10.0.0.1, 10.0.0.2 }; }"));
  EXPECT_THAT(text, HasSubstr("peers6 { type ipv6_addr; elements = { fd00::2 }; }"));
  EXPECT_THAT(text, HasSubstr("controllers4 { type ipv4_addr; elements = { 10.0.0.1 }; }"));
  EXPECT_THAT(text, HasSubstr("controllers6 { type ipv6_addr; }"));
}

TEST(FirewallRules, ARangeTakesThePlaceOfAllThatItCovers) {
  const std::string text = textFor(
      R"({"closedToPods":["10.1.2.3","10.0.0.0/9","10.0.0.0/8","169.254.77.7","fe80::1","::/0"]})");
  EXPECT_THAT(text, HasSubstr("closed4 { type ipv4_addr; flags interval; "
                              "elements = { 10.0.0.0/8, 169.254.0.0/16 }; }"));
  EXPECT_THAT(text, HasSubstr("closed6 { type ipv6_addr; flags interval; elements = { ::/0 }; }"));
}

TEST(FirewallRules, WhatIsSavedGivesTheSameRules) {
  FirewallRules rules;
  for (int number = 0; const FirewallRules::List& list : FirewallRules::lists()) {
    const std::string entry = std::to_string(++number);
    ASSERT_THAT(rules.set(list, {list.ports != nullptr ? entry : "10.0.0." + entry}), Succeeds());
  }
  EXPECT_EQ(textFor(json::serialize(rules.toJson())), rulesetFor(rules));
}

TEST(FirewallRules, OnlyAddressesAndNumbersAreTaken) {
  for (const auto& [text, cause] : std::initializer_list<std::pair<const char*, const char*>>{
           {R"({"peers":["10.0.0.1 }; flush ruleset"]})", "peers: \"10.0.0.1 }; flush"},
           {R"({"peers":["10.0.0.0/24"]})", "is not one IP address"},
           {R"({"peers":"10.0.0.1"})", "peers: it must be a list"},
           {R"({"podRanges":["example.org"]})", "is not an IP address or a range"},
           {R"({"podRanges":["0.0.0.0/0"]})", "would take everyone for a pod"},
           {R"({"closedTcpPorts":[0]})", "is not a port"},
           {R"({"closedTcpPorts":[65536]})", "is not a port"},
           {R"({"closedTcpPorts":["ssh"]})", "is not a port"},
           {R"({"closedTcpPorts":[[80]]})", "is not a port"},
           {R"({"peer":[]})", "\"peer\" is not one of the firewall's rules"},
           {"null", "must be an object"}}) {
    EXPECT_THAT(rulesIn(text), Fails(Fault::Invalid, cause)) << text;
  }
}

TEST(ManagementAccess, SshdsPortsAreFoundInWhatItsConfigurationIncludes) {
  const TemporaryFolder root;
  ASSERT_THAT(writeFile(root / "etc/ssh/sshd_config",
                        "#Port 2200\nInclude conf.d/*.conf /etc/ssh/sshd_config\n"
                        "\tport=2201 # ours\nListenAddress [::]:2202\nListenAddress ::1\n"),
              Succeeds());
  ASSERT_THAT(writeFile(root / "etc/ssh/conf.d/a.conf", "Port 2203\n"), Succeeds());
  EXPECT_THAT(ManagementAccess::of(root / "").sshPorts, testing::ElementsAre(22, 2201, 2202, 2203));
}

TEST(ManagementAccess, TheServersPortIsAgreedToOnceForEachWayOfClosingIt) {
  const ManagementAccess management{.serverPorts = {6443}};
  const FirewallRules forPeers{.peerTcpPorts = {6443}};
  const FirewallRules forNobody{.closedTcpPorts = {6443}};
  EXPECT_THAT(management.checkServerStaysOpen(forPeers, {}), Fails(Fault::Invalid, "port 6443"));
  EXPECT_THAT(management.checkServerStaysOpen(forPeers, forPeers), Succeeds());
  EXPECT_THAT(management.checkServerStaysOpen(forNobody, forPeers), Fails(Fault::Invalid, "6443"));
}

}  // namespace
}  // namespace postern::host
