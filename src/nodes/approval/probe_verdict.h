#pragma once

#include "nodes/approval/report.h"
#include "nodes/approval/targets.h"

// What the probes' findings prove. These rules do no I/O.
namespace postern::approval {

struct ProbePlan {
  [[nodiscard]] std::vector<std::string> positiveArguments() const;
  [[nodiscard]] std::vector<std::string> negativeArguments() const;

  std::vector<Target> open;    // To a pod without the workload's labels.
  std::vector<Target> closed;  // To a pod with them.
  Target gate;                 // It is among both.
  HostPort control;            // Open to both pods.
};

// The output of one `postern probe dial`.
class Findings {
 public:
  // Fails unless it ran to its end.
  static Result<Findings> parse(std::string_view log);

  void noteConnected(const HostPort& target);
  // The error is the dial's.
  [[nodiscard]] Result<> outcomeOf(const HostPort& target) const;
  [[nodiscard]] bool hasDialled(const HostPort& target) const;

  bool hasGateClosed = false;
  Duration gateOpenFor{};

 private:
  std::map<std::string, Result<>> dials_;
};

void judgeReach(const ProbePlan& plan, const Findings& positive, Report& report);
// With how long the pod ran before its policy applied.
Result<std::string> judgeGate(const ProbePlan& plan, const Findings& negative, Duration wait);
void judgeBlocks(const ProbePlan& plan, const Findings& positive, const Findings& negative,
                 bool failsUnproved, Report& report);

}  // namespace postern::approval
