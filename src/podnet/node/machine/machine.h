#pragma once

#include <string>
#include <vector>

#include "base/address.h"

// podnet/node/machine/ changes a node's routes, rules and files for the pod network. All of it
// blocks, and all of it outlasts the agent, so that pods do not notice a restart.
namespace postern::podnet {

struct Layout {
  std::vector<Cidr> clusterRanges;
  std::vector<Cidr> ownRanges;
  std::string cniFolder;  // Empty if pods' interfaces and masquerading are somebody else's job.

  bool operator==(const Layout&) const = default;
};

// The TUN device must be there. What an earlier layout has left is replaced.
Result<> setUpMachine(const Layout& layout);
// Puts back what another program has since removed, as `nft flush ruleset` does. It is cheap.
Result<> repairMachine(const Layout& layout);
// Forwarding stays on, since other programs may have come to need it.
Result<> undoSetUp(const std::string& cniFolder);

}  // namespace postern::podnet
