#include "nodes/approval/policies.h"

#include <algorithm>

#include "base/text.h"

namespace postern::approval {
namespace {

using PolicyRule =
    std::function<Result<PolicyEdit>(const json::Value& policy, const NodeSnapshot&)>;

std::string inBrief(const Ranges& ranges) {
  constexpr size_t kMostShown = 8;
  if (ranges.size() > kMostShown) return fmt::format("{} ranges", ranges.size());
  return joinWith({ranges.begin(), ranges.end()}, ", ");
}

// The Nodes are read after the policy, so whatever another run learns later fails this one's lock.
Task<Result<std::string>> maintain(Run& run, ObjectName name, PolicyRule rule) {
  PolicyEdit edit;
  const auto written = co_await kube::patchLocked(
      run.api, kPolicies.pathOf(name), [&](const json::Value& policy) -> Task<Result<json::Value>> {
        CO_TRY_ASSIGN(const NodeSnapshot snapshot,
                      co_await NodeSnapshot::read(run.api, run.profile));
        CO_TRY_ASSIGN(edit, rule(policy, snapshot));
        co_return run.isDryRun ? json::Value() : edit.patch;
      });
  if (!written) co_return written.error().within("NetworkPolicy {}", name.text());
  std::vector<std::string> changes;
  if (!edit.added.empty()) changes.push_back("gains " + inBrief(edit.added));
  if (!edit.removed.empty()) changes.push_back("loses " + inBrief(edit.removed));
  co_return name.text() + " " + (changes.empty() ? "needs no change" : joinWith(changes, " and "));
}

// A dry run does all but write, and so finds a policy that cannot be used.
Task<bool> policyStep(Run& run, std::string check, const std::optional<ObjectName>& policy,
                      PolicyRule rule) {
  if (!policy) {
    run.skip(std::move(check), "the profile names none");
    co_return true;
  }
  Task<Result<std::string>> work = maintain(run, *policy, std::move(rule));
  if (!run.isDryRun) co_return co_await run.step(std::move(check), "", std::move(work));
  const Result<std::string> plan = co_await work;
  if (plan) co_return co_await run.step(std::move(check), *plan, {});
  run.report.add(std::move(check), plan);
  co_return false;
}

// With a bridge, a host's own dial to a Service may come from its pod range's first addresses.
Ranges pullSourcesOf(const Member& member, bool podGateways) {
  Ranges sources;
  for (const Ip& address : member.addresses) sources.insert(rangeOfOne(address).text());
  for (const Cidr& range : member.podRanges) {
    if (!podGateways || !range.network().isV4()) continue;
    sources.insert({rangeOfOne(range.network()).text(), rangeOfOne(range.firstHost()).text()});
  }
  return sources;
}

RangesByNode sourcesStillDue(const json::Value& policy, const NodeSnapshot& snapshot) {
  RangesByNode sources = sourcesAllowedIn(policy);
  const auto isDue = [&](std::string_view node) {
    const Member* member = snapshot.find(std::string(node));
    return member != nullptr && member->isInServiceOrUnderTest();
  };
  std::erase_if(sources, [&](const auto& entry) {
    return !std::ranges::all_of(splitList(entry.first), isDue);
  });
  return sources;
}

}  // namespace

Task<bool> exceptNodesFromEgress(Run& run) {
  const auto rule = [](const json::Value& policy, const NodeSnapshot& snapshot) {
    Ranges ranges;
    for (const auto& [name, member] : snapshot.members) {
      for (const Ip& address : member.reportedAddresses) ranges.insert(rangeOfOne(address).text());
      for (const Ip& address : member.addresses) ranges.insert(rangeOfOne(address).text());
    }
    return exceptFromEgress(policy, ranges);
  };
  return policyStep(run, "egress policy", run.profile.policies.egress, rule);
}

Task<bool> allowPullSources(Run& run) {
  const auto rule = [&run](const json::Value& policy, const NodeSnapshot& snapshot) {
    RangesByNode sources = sourcesStillDue(policy, snapshot);
    for (const auto& [name, member] : snapshot.members) {
      if (member.isTrusted() || name == run.candidate.name)
        sources[name] = pullSourcesOf(member, run.profile.policies.podGateways);
    }
    return allowInIngress(policy, sources);
  };
  return policyStep(run, "registry policy", run.profile.policies.registry, rule);
}

Task<bool> allowObservedSources(Run& run, RangesByNode observed) {
  // A run on one controller says nothing of what the pods see of another.
  std::string here;
  for (const Member* controller : run.snapshot.controllers()) {
    if (controller->hasAnyOf(run.ownAddresses)) here = controller->name;
  }
  const auto rule = [here, seen = std::move(observed)](const json::Value& policy,
                                                       const NodeSnapshot& snapshot) {
    RangesByNode sources = sourcesStillDue(policy, snapshot);
    for (const auto& [node, ranges] : seen) sources[fmt::format("{},{}", node, here)] = ranges;
    return allowInIngress(policy, sources);
  };
  return policyStep(run, "ingress policy", run.profile.policies.ingress, rule);
}

Task<Result<>> withdrawSources(Run& run) {
  const auto rule = [](const json::Value& policy,
                       const NodeSnapshot& snapshot) -> Result<PolicyEdit> {
    const RangesByNode due = sourcesStillDue(policy, snapshot);
    return due == sourcesAllowedIn(policy) ? PolicyEdit() : allowInIngress(policy, due);
  };
  for (const auto& policy : {run.profile.policies.registry, run.profile.policies.ingress}) {
    if (!policy) continue;
    const auto pruned = co_await maintain(run, *policy, rule);
    if (!pruned && pruned.error().fault != Fault::NotFound) co_return fail(pruned.error());
  }
  co_return {};
}

}  // namespace postern::approval
