#pragma once

#include <string>
#include <vector>

#include "base/address.h"

// How pods' packets pass through their node: the kernel's forwarding, and an nftables table.
namespace postern::podnet {

// For the families of these ranges.
Result<> turnForwardingOn(const std::vector<Cidr>& ranges);

// Replaces the table in one transaction. Without `forwards`, it only guards the machine.
Result<> installRules(const std::vector<Cidr>& clusterRanges, bool forwards);
bool hasRules();
Result<> removeRules();

}  // namespace postern::podnet
