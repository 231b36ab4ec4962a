#include "nodes/approval/firewalls.h"

namespace postern::approval {
namespace {

constexpr Duration kTimeToRefresh = 30s;
constexpr size_t kRefreshesAtOnce = 16;
constexpr int kMostRefreshRounds = 5;

// Another node's trouble is no fault of the candidate's.
Task<> refreshEach(Run& run, std::vector<const Member*>& left, const HostCheck& check,
                   std::vector<Check>& outcomes) {
  while (!left.empty()) {
    const Member& member = *left.back();
    left.pop_back();
    Check outcome{"", Status::Planned, "update its peers"};
    if (!run.isDryRun) {
      outcome = co_await race(
          inspectOne(run, member, check),
          then<Check>(sleepFor(kTimeToRefresh), {"", Status::Failed, "it did not answer"}));
    }
    outcome.name = "firewall on " + member.name;
    if (outcome.status == Status::Failed) {
      outcome.status = Status::Unproved;
      outcome.detail =
          "if it has one, update its peers with `postern node firewall`: " + outcome.detail;
    }
    if (member.name != run.candidate.name) outcomes.push_back(std::move(outcome));
  }
}

}  // namespace

HostCheck firewallCheck(const Run& run, const NodeSnapshot& snapshot, const std::string& action) {
  const Profile::Firewall& firewall = run.profile.host.firewall;
  std::set<Ip> peers;
  std::set<Ip> controllers;
  for (const auto& [node, member] : snapshot.members) {
    // A firewall that someone else keeps knows nothing of other runs.
    const bool isPeer =
        action == "require" ? !member.isQuarantined : member.isInServiceOrUnderTest();
    if (!isPeer && (node != run.candidate.name || action == "peers")) continue;
    peers.insert(member.addresses.begin(), member.addresses.end());
    if (member.isController) controllers.insert(member.addresses.begin(), member.addresses.end());
  }
  json::Object rules{{"peers", json::arrayOf(textsOf(peers))},
                     {"controllers", json::arrayOf(textsOf(controllers))},
                     {"podRanges", json::arrayOf(textsOf(firewall.podRanges))}};
  for (const auto& [rule, addresses] : firewall.addresses) {
    json::Array& texts = rules[rule].emplace_array();
    for (const TargetName& address : addresses) {
      for (const std::string& text : run.services.addressesOf(address)) texts.emplace_back(text);
    }
  }
  for (const auto& [rule, ports] : firewall.ports) {
    json::Array& numbers = rules[rule].emplace_array();
    for (const TargetName& port : ports) {
      for (const uint16_t number : run.services.nodePortsOf(port)) numbers.emplace_back(number);
    }
  }
  return {"firewall",
          action == "install" ? "install it, unless it is in place" : "it must be in place",
          {{"kind", "firewall"}, {"action", action}, {"rules", std::move(rules)}}};
}

// Until the peers are the same after a round as before it, since another run's newer list may have
// been overwritten meanwhile.
Task<Result<std::vector<Check>>> refreshFirewalls(Run& run) {
  std::vector<Check> outcomes;
  if (run.profile.host.firewall.action != "install") co_return outcomes;
  json::Object sent;
  for (int round = 0; round < kMostRefreshRounds; ++round) {
    CO_TRY_ASSIGN(const NodeSnapshot snapshot, co_await NodeSnapshot::read(run.api, run.profile));
    const HostCheck check = firewallCheck(run, snapshot, "peers");
    if (check.request == std::exchange(sent, check.request)) co_return outcomes;
    std::vector<const Member*> left;
    for (const auto& [name, member] : snapshot.members) {
      if (member.isInServiceOrUnderTest()) left.push_back(&member);
    }
    outcomes.clear();
    TaskSet workers;
    for (size_t i = 0; i < kRefreshesAtOnce; ++i)
      workers.spawn(refreshEach(run, left, check, outcomes));
    co_await workers.untilEmpty();
  }
  co_return fail(Fault::Busy, "the firewalls' peers keep changing; try again");
}

}  // namespace postern::approval
