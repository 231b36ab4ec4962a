#include "nodes/approval/approval.h"

#include <algorithm>

#include "base/crypto.h"
#include "base/text.h"
#include "net/socket_address.h"
#include "nodes/approval/eligibility.h"
#include "nodes/approval/firewalls.h"
#include "nodes/approval/host_stage.h"
#include "nodes/approval/policies.h"
#include "nodes/approval/probe_stage.h"
#include "nodes/approval/quarantine.h"
#include "nodes/approval/run_lease.h"

namespace postern::approval {
namespace {

constexpr Duration kTimeToCleanUp = 2min;

Task<bool> introduceToPeers(Run& run) {
  const auto outcomes = co_await refreshFirewalls(run);
  if (!outcomes) run.report.add("firewall", fail(outcomes.error()));
  for (const Check& outcome : outcomes.value_or(std::vector<Check>())) run.report.add(outcome);
  co_return outcomes.has_value();
}

Task<bool> checkEverything(Run& run) {
  if (!co_await exceptNodesFromEgress(run) || !co_await checkHost(run)) co_return false;
  // Only a sound host is let in to the registry, and to the other nodes.
  if (!co_await allowPullSources(run) || !co_await introduceToPeers(run)) co_return false;
  RangesByNode observed;
  co_return co_await checkPull(run) && co_await probeNetwork(run, observed) &&
      co_await allowObservedSources(run, observed) && run.report.firstFailure() == nullptr;
}

class Approval {
 public:
  Approval(kube::Api& api, const Request& request, Latch& interrupted, Report& report)
      : node_(request.node),
        run_{api,
             request.profile,
             report,
             randomSecret().substr(0, 12),
             request.isDryRun,
             request.openInspector},
        lease_(api, run_.id, node_),
        interrupted_(interrupted) {}

  Task<bool> perform() {
    const bool isEligible = co_await race(checkEligible(), untilStopped());
    const bool isApproved = isEligible && co_await quarantineAndCheck();
    co_await run_.step("clean-up", "delete this run's temporary objects, and any killed run's",
                       withTimeout(kTimeToCleanUp, "it", cleanUp(isApproved)));
    co_return isApproved && !run_.isDryRun;
  }

 private:
  Task<Result<std::string>> findCandidate() {
    CO_TRY_ASSIGN(run_.snapshot, co_await NodeSnapshot::read(run_.api, run_.profile));
    const Member* candidate = run_.snapshot.find(node_);
    if (candidate == nullptr) co_return fail(Fault::NotFound, "there is no Node named {}", node_);
    run_.candidate = *candidate;
    if (!candidate->whyOffline.empty())
      co_return fail(Fault::Unavailable, "it is offline: {}", candidate->whyOffline);
    const Result<> answers = co_await checkKubeletAnswers(run_);
    if (!answers) co_return answers.error().within("it is offline");
    co_return "it is Ready, and its kubelet answers";
  }

  Task<Result<std::string>> findServices() {
    CO_TRY_ASSIGN(run_.services, co_await Services::read(run_.api, run_.profile));
    co_return joinWith(run_.services.names(), ", ");
  }

  // It only reads, so a dry run does it too.
  Task<bool> checkEligible() {
    Report& report = run_.report;
    report.begin("online");
    report.add("online", co_await findCandidate());
    if (run_.candidate.name.empty()) co_return false;
    const auto version = co_await run_.api.get("/version");
    if (!version) {
      report.add("version", version.error().within("asking the API server"));
      co_return false;
    }
    run_.ownAddresses = interfaceAddresses();
    checkEligibility(run_.candidate, run_.snapshot, run_.profile,
                     {json::text(*version, "/gitVersion"), run_.ownAddresses}, report);
    if (const auto services = co_await findServices(); services && services->empty()) {
      run_.skip("services", "the profile names none");
    } else {
      report.add("services", services);
    }
    co_return report.firstFailure() == nullptr;
  }

  // The writes to the Node and the Lease are never cancelled, so that their outcome is known.
  Task<bool> quarantineAndCheck() {
    // Or this could taint a node that another run is just approving.
    if (run_.candidate.isUnderTest && !co_await takeLease()) co_return false;
    const bool isInService = run_.candidate.isApproved;
    if (isInService) {
      run_.skip("quarantine", "it is approved, and stays in service unless a check fails");
    } else if (!co_await quarantineStep()) {
      co_return false;
    }
    if (!co_await takeLease()) co_return false;

    const bool passed = co_await race(checkEverything(run_), untilStopped(), untilLost());
    if (passed &&
        co_await run_.step("approval", "set the labels, and lift the taint", release(run_))) {
      co_return true;
    }
    if (run_.isDryRun || isUndecided_) co_return false;
    if (!passed && !isLost_) co_await explainByLoss();
    if (isInService || passed) co_await quarantineStep();
    co_return false;
  }

  Task<bool> quarantineStep() {
    return run_.step("quarantine", "taint it, and take the approval's labels off",
                     quarantine(run_));
  }

  Task<bool> takeLease() {
    if (hasLease_ || run_.isDryRun) co_return true;
    Result<> taken = co_await RunLease::releaseDead(run_.api);
    if (taken) taken = co_await lease_.take();
    if (!taken) run_.report.add("lock", fail(taken.error()));
    hasLease_ = taken.has_value();
    if (hasLease_) keeping_.spawn(keepLease());
    co_return hasLease_;
  }

  Task<> keepLease() {
    const Error lost = co_await lease_.keep();
    isUndecided_ = true;
    run_.report.add("lock", fail(lost));
    leaseLost_.open();
  }

  Task<bool> untilStopped() {
    const bool wasInterrupted =
        co_await race(then<bool>(interrupted_.wait(), true),
                      then<bool>(sleepFor(deadline_ - Clock::now()), false));
    isUndecided_ = wasInterrupted && run_.report.firstFailure() == nullptr;
    run_.report.add({"approval", Status::Failed,
                     wasInterrupted
                         ? "the run was interrupted"
                         : "the run timed out after " + formatDuration(run_.profile.timeout)});
    co_return false;
  }

  Task<bool> untilLost() {
    const auto watch = [this]() -> Task<> {
      const Error lost = co_await untilCandidateIsLost(run_);
      run_.report.add("online", fail(lost));
    };
    co_await race(watch(), leaseLost_.wait());
    isLost_ = true;
    co_return false;
  }

  // A check usually fails on a lost node before the watch has noticed.
  Task<> explainByLoss() {
    const Result<> unchanged = co_await checkCandidateUnchanged(run_);
    if (!unchanged) run_.report.add("online", fail(unchanged.error()));
  }

  // Each part is tried, whatever became of those before it.
  Task<Result<std::string>> cleanUp(bool isApproved) {
    keeping_.cancelAll();
    Result<> released = co_await lease_.release();
    if (released && !hasLease_) released = co_await RunLease::releaseDead(run_.api);
    const Result<size_t> swept = co_await run_.temporaries.sweep();
    Result<std::string> withdrawn;
    if (hasLease_ && !isApproved) withdrawn = co_await withdraw();
    CO_TRY(released);
    CO_TRY(swept);
    CO_TRY(withdrawn);
    co_return fmt::format("deleted {} temporary objects{}", *swept, *withdrawn);
  }

  Task<Result<std::string>> withdraw() {
    const Result<> pruned = co_await withdrawSources(run_);
    CO_TRY_ASSIGN(const std::vector<Check> firewalls, co_await refreshFirewalls(run_));
    CO_TRY(pruned);
    const auto missed = std::ranges::count(firewalls, Status::Unproved, &Check::status);
    co_return missed == 0
        ? ""
        : fmt::format("; {} nodes' firewalls may still have it as a peer", missed);
  }

  std::string node_;
  Run run_;
  RunLease lease_;
  Latch& interrupted_;
  Clock::time_point deadline_ = Clock::now() + run_.profile.timeout;
  bool hasLease_ = false;
  bool isUndecided_ = false;  // It was stopped, with nothing found against the node.
  bool isLost_ = false;
  Latch leaseLost_;
  TaskSet keeping_;
};

}  // namespace

Task<bool> approve(kube::Api& api, const Request& request, Latch& interrupted, Report& report) {
  Approval approval(api, request, interrupted, report);
  co_return co_await approval.perform();
}

Result<> checkHasImage(const Profile& profile) {
  const Profile::Probes& probes = profile.probes;
  const bool needsOne = profile.host.pull || probes.betweenNodes || probes.fromController ||
                        !probes.open.empty() || probes.failsUnproved ||
                        profile.describesWorkloads();
  if (!needsOne || !probes.image.empty()) return {};
  return fail(Fault::Invalid, "the profile's pull and probes need --image, or probes.image");
}

}  // namespace postern::approval
