#pragma once

#include <string>

#include "base/error.h"

// Checks that only look at this machine. Each gives what it saw, or why it fails.
namespace postern::host {

// The two are a Node's status.nodeInfo.machineID and bootID.
Result<std::string> checkIdentity(const std::string& machineId, const std::string& bootId);
Result<std::string> checkService(const std::string& name, bool active);
// Fault::Forbidden if this user may not look there.
Result<std::string> checkAbsent(const std::string& path);
Result<std::string> checkLink(const std::string& name, const std::string& kind);

}  // namespace postern::host
