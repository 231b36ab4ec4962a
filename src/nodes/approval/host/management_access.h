#pragma once

#include <set>
#include <string>

#include "nodes/approval/host/firewall_rules.h"

namespace postern::host {

// The ways into a host that its firewall must not close.
struct ManagementAccess {
  // By sshd's configuration under `root`. If that is empty, also by what is running now.
  static ManagementAccess of(const std::string& root);

  // For these, what `installed` has closed was agreed to then.
  [[nodiscard]] Result<> checkSshStaysOpen(const FirewallRules& rules,
                                           const FirewallRules& installed) const;
  [[nodiscard]] Result<> checkServerStaysOpen(const FirewallRules& rules,
                                              const FirewallRules& installed) const;

  std::set<uint16_t> sshPorts;
  std::set<Ip> sshClients;
  std::set<uint16_t> serverPorts;
};

// A pod range that is too wide would drop their overlay traffic and their tunnels.
Result<> checkNodesAreNoPods(const FirewallRules& rules, const FirewallRules& installed);

}  // namespace postern::host
