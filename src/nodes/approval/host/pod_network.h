#pragma once

#include <string>

#include "base/error.h"

// What `doctor` tries from a node of the pod network. They block, and give what they saw. Both are
// refused on any other machine, since they are not bound by the agent's --allow.
namespace postern::host {

// Whether a packet to another node's address comes back.
Result<std::string> checkPacketsTo(const std::string& address, bool isDnsPod);

// Looks the `kubernetes` Service up, as a pod would at that address.
Result<std::string> checkClusterDns(const std::string& address, const std::string& domain);

}  // namespace postern::host
