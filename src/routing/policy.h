#pragma once

#include <string>
#include <vector>

#include "base/address.h"
#include "base/time.h"
#include "tunnel/egress_mode.h"

namespace postern::routing {

// How a Konnectivity agent is chosen, by upstream's names.
enum class Strategy : uint8_t { DestHost, DefaultRoute, Default };

// What the server's configuration says about names and addresses.
struct Policy {
  // Refuses a name that no node may have: a server's or a Service's, or an address of the cluster.
  [[nodiscard]] Result<> vetNodeName(const std::string& name) const;
  // Refuses an address that the server itself must not dial.
  [[nodiscard]] Result<> vetDirect(const Ip& address) const;
  [[nodiscard]] bool mayLookUp(const std::string& name) const;

  tunnel::EgressMode mode = tunnel::EgressMode::Pod;
  bool hasKubernetes = false;
  bool hasPodNetwork = false;
  Duration resumeTimeout{};  // Zero if no stream is resumed.
  std::string localNode;     // The node on the server's own machine.

  // Everything that the server's certificate names.
  std::vector<std::string> serverNames;
  std::vector<Ip> serverAddresses;

  std::string clusterDomain = "cluster.local";
  std::vector<Cidr> serviceRanges;
  std::vector<Cidr> podRanges;  // No pod route leaves them. With none, a pod may have any address.

  std::vector<Cidr> directRanges;        // Loopback or link-local, yet allowed.
  std::vector<std::string> directNames;  // "name", "*.suffix" or "*".

  // Ports on nodes' loopback, besides the kubelet's.
  std::vector<uint16_t> remotedialerPorts;
  std::vector<uint16_t> sshPorts;
  std::vector<Strategy> strategies;  // None if no Konnectivity agent may connect.
};

}  // namespace postern::routing
