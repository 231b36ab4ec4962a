#include "nodes/approval/host/management_access.h"

#include <glob.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "base/file.h"
#include "base/scope_exit.h"
#include "base/text.h"
#include "nodes/approval/host/readings.h"

namespace postern::host {
namespace {

constexpr int kDeepestInclude = 4;

constexpr std::array kGuardedTcpPorts{&FirewallRules::peerTcpPorts,
                                      &FirewallRules::controllerTcpPorts,
                                      &FirewallRules::closedTcpPorts};

std::vector<std::string> pathsMatching(const std::string& pattern) {
  glob_t found{};
  const ScopeExit release([&] { ::globfree(&found); });
  if (::glob(pattern.c_str(), 0, nullptr, &found) != 0) return {};
  return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
}

void addConfiguredPorts(const std::string& root, const std::string& file, int depth,
                        std::set<uint16_t>& ports) {
  const SshdFile read = SshdFile::parse(readFile(file).value_or(""));
  ports.insert(read.ports.begin(), read.ports.end());
  if (depth == kDeepestInclude) return;
  for (const std::string& pattern : read.includes) {
    for (const std::string& included : pathsMatching(root + pattern))
      addConfiguredPorts(root, included, depth + 1, ports);
  }
}

// This network namespace's listeners and open connections.
std::vector<TcpSocket> tcpSockets() {
  std::vector<TcpSocket> sockets;
  for (const char* path : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    // A busy server's table is larger than readFile takes.
    std::ifstream table(path);
    for (std::string row; std::getline(table, row);) {
      if (auto socket = TcpSocket::parse(row)) sockets.push_back(*std::move(socket));
    }
  }
  return sockets;
}

void addListeners(const std::vector<TcpSocket>& all, ManagementAccess& management) {
  std::map<std::string, uint16_t> sockets;
  for (const TcpSocket& socket : all) {
    if (!socket.remote) sockets[socket.name] = socket.port;
  }
  for (const std::string& process : pathsMatching("/proc/[0-9]*")) {
    const std::string name = readFile(process + "/comm").value_or("");
    const bool isSshd = name == "sshd\n";
    if (!isSshd && !name.starts_with("postern")) continue;
    const std::string command = readFile(process + "/cmdline").value_or("");
    const auto words = splitAt(command, '\0');
    if (!isSshd && (words.size() < 2 || words[1] != "server")) continue;
    for (const std::string& descriptor : pathsMatching(process + "/fd/*")) {
      std::error_code gone;
      const auto socket = sockets.find(std::filesystem::read_symlink(descriptor, gone));
      if (socket == sockets.end()) continue;
      (isSshd ? management.sshPorts : management.serverPorts).insert(socket->second);
    }
  }
}

// The variable is "CLIENT PORT SERVER PORT".
void addThisSession(ManagementAccess& management) {
  const char* connection = std::getenv("SSH_CONNECTION");
  const auto words = splitList(connection != nullptr ? connection : "", ' ');
  if (words.size() != 4) return;
  if (const auto client = Ip::parse(words[0])) management.sshClients.insert(*client);
  management.sshPorts.insert(parseNumber<uint16_t>(words[3]).value_or(kSshPort));
}

// Only a new range counts, or a pod or a node could hold up every later change.
bool isNewlyPods(const Ip& address, const FirewallRules& rules, const FirewallRules& installed) {
  return anyContains(rules.podRanges, address) && !anyContains(installed.podRanges, address);
}

}  // namespace

ManagementAccess ManagementAccess::of(const std::string& root) {
  ManagementAccess management{.sshPorts = {kSshPort}};
  addConfiguredPorts(root, root + "/etc/ssh/sshd_config", 0, management.sshPorts);
  if (!root.empty()) return management;
  const std::vector<TcpSocket> sockets = tcpSockets();
  addListeners(sockets, management);
  addThisSession(management);
  // sudo hides the session's variable, and an agent has none.
  for (const TcpSocket& socket : sockets) {
    if (socket.remote && management.sshPorts.contains(socket.port))
      management.sshClients.insert(*socket.remote);
  }
  return management;
}

Result<> ManagementAccess::checkSshStaysOpen(const FirewallRules& rules,
                                             const FirewallRules& installed) const {
  for (const auto list : kGuardedTcpPorts) {
    for (const uint16_t port : rules.*list) {
      if (!sshPorts.contains(port)) continue;
      return fail(Fault::Invalid, "the rules would close port {}, which is SSH's; leave it out",
                  port);
    }
  }
  for (const Ip& client : sshClients) {
    if (!isNewlyPods(client, rules, installed)) continue;
    return fail(Fault::Invalid,
                "the rules would close SSH: a session's client, {}, is in a pod range",
                client.text());
  }
  return {};
}

Result<> checkNodesAreNoPods(const FirewallRules& rules, const FirewallRules& installed) {
  for (const auto list : {&FirewallRules::peers, &FirewallRules::controllers}) {
    for (const Cidr& node : rules.*list) {
      if (!isNewlyPods(node.network(), rules, installed)) continue;
      return fail(Fault::Invalid, "the rules would cut the node at {} off: it is in a pod range",
                  node.network().text());
    }
  }
  return {};
}

Result<> ManagementAccess::checkServerStaysOpen(const FirewallRules& rules,
                                                const FirewallRules& installed) const {
  for (const auto list : kGuardedTcpPorts) {
    for (const uint16_t port : rules.*list) {
      if (!serverPorts.contains(port) || std::ranges::count(installed.*list, port) > 0) continue;
      return fail(Fault::Invalid,
                  "the rules would close port {}, which is this host's Postern server's, to new "
                  "nodes and to kubectl; if you mean to, run `postern node firewall` here with "
                  "--close-server-port",
                  port);
    }
  }
  return {};
}

}  // namespace postern::host
