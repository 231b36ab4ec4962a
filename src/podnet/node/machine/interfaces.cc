#include "podnet/node/machine/interfaces.h"

#include <ifaddrs.h>

#include "base/text.h"
#include "net/socket_address.h"
#include "podnet/node/tun_device.h"

namespace postern::podnet {

bool isOfPods(std::string_view interface) {
  return interface == TunDevice::kName || interface.starts_with("veth");
}

std::vector<InterfaceAddress> addressesOfMachine() {
  ifaddrs* list = nullptr;
  if (::getifaddrs(&list) != 0) return {};
  std::vector<InterfaceAddress> addresses;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const auto ip = ipOf(entry->ifa_addr);
    if (ip && !isOfPods(entry->ifa_name)) addresses.push_back({entry->ifa_name, *ip});
  }
  ::freeifaddrs(list);
  return addresses;
}

Result<> checkApart(const std::vector<Cidr>& clusterRanges,
                    const std::vector<InterfaceAddress>& addresses) {
  for (const auto& [interface, ip] : addresses) {
    if (!anyContains(clusterRanges, ip)) continue;
    return fail(Fault::Conflict, "{} has the address {}, which is in the cluster's pod range",
                printable(interface), ip.text());
  }
  return {};
}

}  // namespace postern::podnet
