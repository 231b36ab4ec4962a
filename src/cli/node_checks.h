#pragma once

#include "cli/command.h"
#include "nodes/approval/approval.h"

// The half of `node approve` that checks a quarantined Node.
namespace postern::cli {

std::vector<Option> nodeCheckOptions();
bool asksForChecks(const Settings& settings);
Result<approval::Profile> profileFrom(const Settings& settings);
Result<> checkAndApprove(const Settings& settings, std::string node, approval::Profile profile);

}  // namespace postern::cli
