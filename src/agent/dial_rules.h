#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kube/objects.h"
#include "tunnel/egress_mode.h"

namespace postern::agent {

// What an agent will dial. Does no I/O.
struct DialRules {
  // The addresses to try, in order, or why the target is refused.
  [[nodiscard]] Result<std::vector<Ip>> permit(const HostPort& target) const;
  // Whether a change in the cluster could yet allow a refused target.
  [[nodiscard]] bool dependsOnCluster(const HostPort& target) const;

  std::vector<HostPort> allowed;  // Addresses, or "localhost".
  tunnel::EgressMode mode = tunnel::EgressMode::Agent;
  std::vector<Cidr> clusterRanges;
  kube::Node node;
  std::map<std::string, kube::Pod> pods;
};

// An --allow value: PORT, or HOST:PORT with an address or "localhost".
Result<HostPort> parseAllowed(const std::string& text);

}  // namespace postern::agent
