#include "podnet/node/machine/machine.h"

#include "podnet/node/machine/cni_config.h"
#include "podnet/node/machine/forwarding.h"
#include "podnet/node/machine/interfaces.h"
#include "podnet/node/machine/routes.h"

namespace postern::podnet {

Result<> setUpMachine(const Layout& layout) {
  TRY(removeRangesBut(layout.ownRanges));
  std::vector<InterfaceAddress> addresses = addressesOfMachine();
  if (layout.cniFolder.empty()) {
    // The user's own bridge has one of these.
    std::erase_if(addresses,
                  [&](const auto& one) { return anyContains(layout.ownRanges, one.ip); });
  } else {
    TRY(refuseOtherNetworks(layout.cniFolder));
  }
  TRY(checkApart(layout.clusterRanges, addresses));
  TRY(installRules(layout.clusterRanges, !layout.cniFolder.empty()));
  return repairMachine(layout);
}

Result<> repairMachine(const Layout& layout) {
  if (!hasRules()) TRY(installRules(layout.clusterRanges, !layout.cniFolder.empty()));
  TRY(routeIntoDevice(layout.clusterRanges, layout.ownRanges));
  if (layout.cniFolder.empty()) return {};
  TRY(turnForwardingOn(layout.ownRanges));
  // Last, since it is what lets pods start.
  return writeCniConfig(layout.cniFolder, layout.ownRanges);
}

Result<> undoSetUp(const std::string& cniFolder) {
  TRY(removeCniConfig(cniFolder));
  TRY(removeRules());
  TRY(removeRangesBut({}));
  return removeDevice();
}

}  // namespace postern::podnet
