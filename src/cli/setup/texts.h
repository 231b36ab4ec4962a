#pragma once

#include <string>
#include <string_view>

#include "cli/setup/facts.h"

// The text of each file that `postern join` writes. Does no I/O.
namespace postern::setup {

// Whether kube-proxy is to use nftables, and not iptables.
bool proxiesByNftables(const Machine& machine);

// One word of a unit's command line, which systemd reads as this text and no more.
std::string unitWord(std::string_view text);

// The options that join gives the agent.
json::Object agentOptions(const Request& request, const Cluster& cluster, const Runtime& runtime);
// A line for each key.
std::string yamlOf(const json::Object& options);
std::string proxyVariables(const Request& request);
std::string kubeletConfig(const Cluster& cluster, const Runtime& runtime,
                          const std::string& resolvConf);

// For a machine that has no such unit. All that is particular to the node is in the drop-in.
std::string baseUnit(const std::string& unit);
std::string agentDropIn(const Request& request, const Cluster& cluster, const Machine& machine);
std::string kubeletDropIn(const Request& request, const Machine& machine);
std::string kubeProxyDropIn(const Request& request, const Cluster& cluster, const Machine& machine);
std::string nodeTarget(const Request& request);

// The package's files, which embed.cmake puts into the program.
std::string_view packagedAgentUnit();
std::string_view packagedPodNetworkDropIn();

}  // namespace postern::setup
