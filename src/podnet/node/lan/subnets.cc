#include "podnet/node/lan/subnets.h"

#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <set>

#include "net/socket_address.h"

namespace postern::podnet::lan {
namespace {

bool isBroadcastDomain(unsigned flags) {
  constexpr unsigned kNeeded = IFF_UP | IFF_RUNNING | IFF_BROADCAST;
  constexpr unsigned kBarred = IFF_LOOPBACK | IFF_POINTOPOINT | IFF_NOARP;
  return (flags & (kNeeded | kBarred)) == kNeeded;
}

bool canHaveNeighbours(const Subnet& subnet) {
  // The link-local address outlasts a router's absence, and any renumbering.
  if (!subnet.ownAddress.isV4()) return subnet.ownAddress.isMachineLocal();
  return !subnet.ownAddress.isMachineLocal() && subnet.range.bits() < 32;
}

int bitsInMask(const Ip& mask) {
  int bits = 0;
  for (const char octet : mask.bytes()) bits += std::popcount(static_cast<uint8_t>(octet));
  return bits;
}

}  // namespace

// A pods' bridge has an address in their range. So has a pod's veth, or else only a link-local one.
Subnets::Subnets(const std::vector<Subnet>& all, const std::vector<Cidr>& podRanges) {
  std::set<uint32_t> addressed;
  std::set<uint32_t> ofPods;
  for (const Subnet& one : all) {
    if (!one.ownAddress.isMachineLocal()) addressed.insert(one.interface);
    if (anyContains(podRanges, one.ownAddress)) ofPods.insert(one.interface);
  }
  for (const Subnet& one : all) {
    if (isBroadcastDomain(one.flags) && canHaveNeighbours(one) &&
        addressed.contains(one.interface) && !ofPods.contains(one.interface) &&
        holding(one.ownAddress, one.interface) == nullptr) {
      subnets_.push_back(one);
    }
  }
}

Subnets Subnets::ofMachine(const std::vector<Cidr>& podRanges) {
  ifaddrs* list = nullptr;
  if (::getifaddrs(&list) != 0) return {};
  std::vector<Subnet> all;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const std::optional<Ip> address = ipOf(entry->ifa_addr);
    const std::optional<Ip> mask = ipOf(entry->ifa_netmask);
    const uint32_t interface = address && mask ? ::if_nametoindex(entry->ifa_name) : 0;
    if (interface != 0)
      all.push_back({interface, entry->ifa_flags, *address, Cidr(*address, bitsInMask(*mask))});
  }
  ::freeifaddrs(list);
  return {all, podRanges};
}

std::vector<Subnet> Subnets::toAnnounceOn() const {
  std::vector<Subnet> chosen = subnets_;
  std::erase_if(chosen, [this](const Subnet& one) {
    return !one.ownAddress.isV4() && std::ranges::any_of(subnets_, [&](const Subnet& other) {
      return other.interface == one.interface && other.ownAddress.isV4();
    });
  });
  return chosen;
}

const Subnet* Subnets::holding(const Ip& address, uint32_t interface) const {
  const auto found = std::ranges::find_if(subnets_, [&](const Subnet& one) {
    return one.range.contains(address) && (interface == 0 || interface == one.interface);
  });
  return found != subnets_.end() ? &*found : nullptr;
}

}  // namespace postern::podnet::lan
