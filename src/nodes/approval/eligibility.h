#pragma once

#include "nodes/approval/node_snapshot.h"
#include "nodes/approval/report.h"

// Whether a node may be approved at all. These rules do no I/O.
namespace postern::approval {

struct EligibilityContext {
  std::string apiServerVersion;
  std::vector<Ip> ownAddresses;  // Of the machine that runs the command.
};

void checkEligibility(const Member& candidate, const NodeSnapshot& snapshot, const Profile& profile,
                      const EligibilityContext& context, Report& report);

// Whether it is still online, and still the machine that the run began with.
Result<> checkUnchanged(const Member& before, const Member& now);

}  // namespace postern::approval
