#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/address.h"
#include "base/json.h"

namespace postern::host {

// What a host's firewall is made from. Each list is sorted, and no entry covers another.
struct FirewallRules {
  using Ranges = std::vector<Cidr>;
  using Ports = std::vector<uint16_t>;

  // One of the lists, which has either ranges or ports.
  struct List {
    const char* key;  // In JSON.
    const char* flag;
    const char* help;
    Ranges FirewallRules::* ranges = nullptr;
    Ports FirewallRules::* ports = nullptr;
    bool takesOnlyAddresses = false;
  };

  static std::span<const List> lists();
  static Result<FirewallRules> from(const json::Value& document);

  Result<> set(const List& list, const std::vector<std::string>& texts);
  [[nodiscard]] json::Object toJson() const;

  Ranges peers;
  Ranges controllers;
  Ranges podRanges;
  Ranges closedToPods;
  Ranges dnsServers;
  Ranges trustedPods;
  Ports trustedTcpPorts;
  Ports trustedUdpPorts;
  Ports peerUdpPorts;
  Ports peerTcpPorts;
  Ports controllerTcpPorts;
  Ports closedTcpPorts;
};

// Sorted, and without those that another covers: nftables refuses overlaps in a set.
std::vector<Cidr> withoutOverlaps(std::vector<Cidr> ranges);

// The range's text, or the address alone if it has only one.
std::string shortText(const Cidr& range);

}  // namespace postern::host
