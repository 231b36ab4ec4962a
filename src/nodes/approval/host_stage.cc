#include "nodes/approval/host_stage.h"

#include <algorithm>

#include "nodes/approval/firewalls.h"

namespace postern::approval {
namespace {

// For the registry's new policy to reach its node.
constexpr Duration kTimeToRetryPull = 20s;

std::vector<HostCheck> hostChecksOf(const Run& run, const NodeSnapshot& snapshot) {
  const Profile::Host& host = run.profile.host;
  std::vector<HostCheck> checks{identityOf(run.candidate)};
  for (const bool active : {true, false}) {
    for (const std::string& name : active ? host.activeServices : host.inactiveServices) {
      checks.push_back({"service " + name,
                        active ? "it must be active" : "it must not be active",
                        {{"kind", "service"}, {"name", name}, {"active", active}}});
    }
  }
  for (const std::string& path : host.absentFiles)
    checks.push_back({"absent " + path, "it must not exist", {{"kind", "absent"}, {"path", path}}});
  for (const auto& [name, type] : host.links) {
    checks.push_back({"link " + name,
                      "it must be of the kind " + type,
                      {{"kind", "link"}, {"name", name}, {"type", type}}});
  }
  if (host.nodeRestriction) {
    checks.push_back(
        {"node restriction",
         "the kubelet's credential must be refused a protected label",
         {{"kind", "restriction"}, {"node", run.candidate.name}, {"kubeconfig", host.kubeconfig}}});
  }
  if (host.firewall.action != "none")
    checks.push_back(firewallCheck(run, snapshot, host.firewall.action));
  return checks;
}

Task<Result<std::string>> pullImage(Run& run) {
  const HostCheck pull{.request = {{"kind", "pull"},
                                   {"image", run.profile.probes.image},
                                   {"endpoint", run.profile.host.runtimeEndpoint}}};
  const bool mayBeLate = run.profile.policies.registry.has_value();
  const auto until = Clock::now() + std::min(kTimeToRetryPull, run.profile.probes.wait);
  for (;; co_await sleepFor(1s)) {
    const Check outcome = co_await inspectOne(run, run.candidate, pull);
    if (outcome.status == Status::Passed) co_return outcome.detail;
    if (!mayBeLate || Clock::now() > until) co_return fail({Fault::Unreachable, outcome.detail});
  }
}

}  // namespace

Task<bool> checkHost(Run& run) {
  // Afresh, since the firewall's peers include the nodes of runs that have begun since.
  const auto snapshot = co_await NodeSnapshot::read(run.api, run.profile);
  if (!snapshot) {
    run.report.add("host identity", fail(snapshot.error()));
    co_return false;
  }
  std::vector<HostCheck> checks = hostChecksOf(run, *snapshot);
  if (run.isDryRun) {
    for (const HostCheck& check : checks) run.report.add({check.name, Status::Planned, check.plan});
    co_return true;
  }
  const size_t first = run.report.checks().size();
  co_await inspect(run, run.candidate.name, std::move(checks), run.report);
  if (run.report.firstFailure() != nullptr) co_return false;
  const auto& all = run.report.checks();
  const auto skipped = std::find_if(all.begin() + static_cast<ptrdiff_t>(first), all.end(),
                                    [](const Check& one) { return one.status != Status::Passed; });
  if (skipped == all.end()) co_return true;
  run.report.add({skipped->name, Status::Failed, "the host skipped a check that it must pass"});
  co_return false;
}

Task<bool> checkPull(Run& run) {
  if (run.profile.host.pull) {
    co_return co_await run.step("image pull", "remove and pull " + run.profile.probes.image,
                                pullImage(run));
  }
  run.skip("image pull", "the profile has no host.pull");
  co_return true;
}

}  // namespace postern::approval
