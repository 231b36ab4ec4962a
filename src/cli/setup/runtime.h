#pragma once

#include <string>

#include "cli/setup/facts.h"

// What join asks of the container runtime. Both block. `endpoint` is as the kubelet takes it, or
// empty for the usual ones.
namespace postern::setup {

Result<Runtime> surveyRuntime(const std::string& endpoint);
// They would run on without their kubelet.
Result<> removePods(const std::string& endpoint);

}  // namespace postern::setup
