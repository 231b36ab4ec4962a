#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/address.h"

// A beacon says that a node of this cluster is at the address that it comes from. It is signed with
// the cluster's LAN secret, and is worth nothing from another address. That keeps strangers away,
// but proves no name: every node has the secret, and so has one that was revoked.
namespace postern::podnet::lan {

constexpr size_t kLargestBeacon = 288;

std::string beaconOf(std::string_view node, const Ip& source, std::string_view secret);

// The size of the beacon that begins so, or else how much it takes to know that.
size_t sizeOfBeacon(std::string_view start);

// The node that it names.
Result<std::string> senderOfBeacon(std::string_view beacon, const Ip& source,
                                   std::string_view secret);

}  // namespace postern::podnet::lan
