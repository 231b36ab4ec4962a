#include "nodes/approval/probe_verdict.h"

#include <set>

#include "base/text.h"

namespace postern::approval {
namespace {

// Each address once, however many names it has.
void addArguments(std::vector<std::string>& arguments, const char* flag,
                  const std::vector<Target>& targets, std::set<HostPort>& given) {
  for (const Target& target : targets) {
    if (given.insert(target.address).second)
      arguments.insert(arguments.end(), {flag, target.address.text()});
  }
}

}  // namespace

std::vector<std::string> ProbePlan::positiveArguments() const {
  std::vector<std::string> arguments;
  std::set<HostPort> given;
  addArguments(arguments, "--open", open, given);
  addArguments(arguments, "--control", closed, given);
  return arguments;
}

std::vector<std::string> ProbePlan::negativeArguments() const {
  std::vector<std::string> arguments{"--gate", gate.address.text(), "--open", control.text()};
  std::set<HostPort> given;
  addArguments(arguments, "--closed", closed, given);
  return arguments;
}

Result<Findings> Findings::parse(std::string_view log) {
  Findings findings;
  for (const std::string_view text : splitList(log, '\n')) {
    const json::Value line = json::parse(text).value_or(nullptr);
    const std::string kind = json::text(line, "/kind");
    if (kind == "done") return findings;
    if (kind == "gate") {
      findings.hasGateClosed = json::flag(line, "/closed");
      findings.gateOpenFor =
          std::clamp<int64_t>(json::number(line, "/openMilliseconds"), 0, 24h / 1ms) * 1ms;
    } else if (json::flag(line, "/connected")) {
      findings.dials_[json::text(line, "/target")] = {};
    } else if (!kind.empty()) {
      // No later failure erases a success.
      findings.dials_.try_emplace(
          json::text(line, "/target"),
          fail({Fault::Unreachable, printable(json::text(line, "/error"), 200)}));
    }
  }
  return fail(Fault::Invalid, "the probe did not finish; it said: {}", printable(trim(log), 200));
}

void Findings::noteConnected(const HostPort& target) { dials_[target.text()] = {}; }

bool Findings::hasDialled(const HostPort& target) const { return dials_.contains(target.text()); }

Result<> Findings::outcomeOf(const HostPort& target) const {
  if (!hasDialled(target)) return fail(Fault::NotFound, "the probe did not dial it");
  return dials_.at(target.text());
}

void judgeReach(const ProbePlan& plan, const Findings& positive, Report& report) {
  for (const Target& target : plan.open) {
    const Result<> reached = positive.outcomeOf(target.address);
    report.add({"reach " + target.name, reached ? Status::Passed : Status::Failed,
                reached ? "connected to " + target.address.text()
                        : fmt::format("a pod on the node cannot connect to {}: {}",
                                      target.address.text(), reached.error().message)});
  }
}

Result<std::string> judgeGate(const ProbePlan& plan, const Findings& negative, Duration wait) {
  if (!negative.hasGateClosed) {
    return fail(Fault::Forbidden,
                "no NetworkPolicy is enforced on the node, or one allows this: after {}, a "
                "workload's pod could still connect to {}",
                formatDuration(wait), plan.gate.name);
  }
  if (const Result<> control = negative.outcomeOf(plan.control); !control) {
    return control.error().within(
        "the pod cannot reach even what its policy allows, so its failures prove nothing");
  }
  if (negative.gateOpenFor == 0s) return "the policy applied before the new pod's first dial";
  return fmt::format("a new pod ran for {} ms before its policy applied, and could connect to {}",
                     negative.gateOpenFor / 1ms, plan.gate.name);
}

void judgeBlocks(const ProbePlan& plan, const Findings& positive, const Findings& negative,
                 bool failsUnproved, Report& report) {
  for (const Target& target : plan.closed) {
    Check check{"block " + target.name, Status::Failed};
    const Result<> control = positive.outcomeOf(target.address);
    if (!negative.hasDialled(target.address)) {
      check.detail = "the probe did not dial it";
    } else if (negative.outcomeOf(target.address)) {
      check.detail = "a workload's pod can connect to " + target.address.text();
    } else if (control) {
      check.status = Status::Passed;
      check.detail = "blocked, while its control connected";
    } else {
      if (!failsUnproved) check.status = Status::Unproved;
      check.detail = "unproved, as a pod without the workload's labels cannot connect either: " +
                     control.error().message;
    }
    report.add(std::move(check));
  }
}

}  // namespace postern::approval
