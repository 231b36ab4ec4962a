#pragma once

#include <cstdint>
#include <vector>

#include "base/address.h"

namespace postern::podnet::lan {

// One of this machine's addresses, and those that share its wire.
struct Subnet {
  uint32_t interface;
  unsigned flags;  // The interface's IFF_ flags.
  Ip ownAddress;
  Cidr range;

  bool operator==(const Subnet&) const = default;
};

// Those where neighbours may be: IPv4 subnets and IPv6's link-local one, on broadcast interfaces
// that are not the pods'.
class Subnets {
 public:
  Subnets() = default;
  Subnets(const std::vector<Subnet>& all, const std::vector<Cidr>& podRanges);
  static Subnets ofMachine(const std::vector<Cidr>& podRanges);

  // IPv6 is used only where an interface has no IPv4.
  [[nodiscard]] std::vector<Subnet> toAnnounceOn() const;
  // Null unless the address is on-link. `interface` is where it was heard, or zero if not known.
  [[nodiscard]] const Subnet* holding(const Ip& address, uint32_t interface) const;

  bool operator==(const Subnets&) const = default;

 private:
  std::vector<Subnet> subnets_;
};

}  // namespace postern::podnet::lan
