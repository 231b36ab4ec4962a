#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"

namespace postern::podnet {

// With `ptp`, each pod has a link of its own to the node. Unlike a bridge, that needs no
// br_netfilter for Services and policies, and no pod can answer ARP for another.
constexpr std::array kCniPlugins{"host-local", "loopback", "portmap", "ptp"};

// `present` is the file's text, or empty. Plugins that the user has chained after ours stay.
Result<std::string> cniConfigFor(const std::vector<Cidr>& ranges, std::string_view present);

// The paths of the files that a container runtime would take for a pod network, but for ours.
Result<std::vector<std::string>> otherNetworksIn(const std::string& folder);
// Passes once our file is there: a plugin that wraps it, as Multus does, then adds one of its own.
Result<> refuseOtherNetworks(const std::string& folder);

Result<> writeCniConfig(const std::string& folder, const std::vector<Cidr>& ranges);
Result<> removeCniConfig(const std::string& folder);

}  // namespace postern::podnet
