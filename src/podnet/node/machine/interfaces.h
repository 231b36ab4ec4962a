#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"

namespace postern::podnet {

struct InterfaceAddress {
  std::string interface;
  Ip ip;
};

// The TUN device, or the node's end of a pod's link.
bool isOfPods(std::string_view interface);
// But for those of such interfaces.
std::vector<InterfaceAddress> addressesOfMachine();

// The route for the cluster's ranges would cut the machine off from a network in them.
Result<> checkApart(const std::vector<Cidr>& clusterRanges,
                    const std::vector<InterfaceAddress>& addresses);

}  // namespace postern::podnet
