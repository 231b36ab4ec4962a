#pragma once

#include <vector>

#include "base/address.h"

namespace postern::podnet {

// Brings the TUN device up, and routes the cluster's ranges into it. The machine's own packets then
// have the first address of its own range as their source. It can be called again.
Result<> routeIntoDevice(const std::vector<Cidr>& cluster, const std::vector<Cidr>& own);

}  // namespace postern::podnet
