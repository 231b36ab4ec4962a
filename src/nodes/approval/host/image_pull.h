#pragma once

#include <string>

#include "base/error.h"
#include "base/time.h"

namespace postern::host {

constexpr Duration kTimeToPull = 10min;

// Has the container runtime remove the image, confirm that it is gone, and pull it. `endpoint` is
// the runtime's socket, or empty for the first of the usual ones that exists.
Result<std::string> checkPull(const std::string& image, std::string endpoint);

}  // namespace postern::host
