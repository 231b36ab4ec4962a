#pragma once

#include <vector>

#include "base/address.h"

namespace postern::podnet {

// Brings the TUN device up, and routes the cluster's ranges into it. The machine's own packets then
// have the first address of its own range as their source. It can be called again.
Result<> routeIntoDevice(const std::vector<Cidr>& cluster, const std::vector<Cidr>& own);

// A range that the node once had is by now another's, whose pods it would hide.
Result<> removeRangesBut(const std::vector<Cidr>& own);

// With its routes.
Result<> removeDevice();

}  // namespace postern::podnet
