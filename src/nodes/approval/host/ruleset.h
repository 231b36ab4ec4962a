#pragma once

#include <string>

#include "nodes/approval/host/firewall_rules.h"

// The firewall's text. Does no I/O.
namespace postern::host {

constexpr std::string_view kRulesetPath = "/etc/postern/firewall.nft";

// For nft: deletes Postern's table, if there is one.
constexpr std::string_view kTableRemoval = "table inet postern\ndelete table inet postern\n";

// For nft: replaces Postern's table, in one transaction.
std::string rulesetFor(const FirewallRules& rules);

// For systemd: loads the saved ruleset at each boot.
std::string firewallUnit();
// For nftables.service, which flushes every table as it starts, reloads and stops.
std::string nftablesDropIn();

}  // namespace postern::host
