#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/address.h"
#include "base/json.h"

// cli/setup/ makes a machine a node, for `postern join`. It surveys the machine into these values,
// judges them, and plans its changes from them. Only the survey and carrying the plan out do I/O,
// so a dry run is the real run less its last step.
#include "podnet/node/machine/interfaces.h"

namespace postern::setup {

// The agent's unit can write nowhere else.
constexpr const char* kDataDir = "/var/lib/postern";
constexpr const char* kAgentFolder = "/var/lib/postern/agent";
constexpr const char* kTokenPath = "/var/lib/postern/agent/join-token";
constexpr const char* kConfigFolder = "/etc/postern";
constexpr const char* kAgentOptionsPath = "/etc/postern/agent.yaml";
constexpr const char* kProxyVariablesPath = "/etc/postern/proxy.env";
constexpr const char* kKubeletConfigPath = "/etc/postern/kubelet.yaml";
constexpr const char* kKubeletDropIns = "/etc/postern/kubelet.conf.d";
// The units whose files have changed since they started. A reboot settles that, and empties /run.
constexpr const char* kStaleUnitsPath = "/run/postern-join.stale";

constexpr const char* kAgentUnit = "postern-agent.service";
constexpr const char* kKubeletUnit = "kubelet.service";
constexpr const char* kKubeProxyUnit = "kube-proxy.service";
// In the order of starting.
constexpr std::array kServices{kAgentUnit, kKubeletUnit, kKubeProxyUnit};
// It starts them at boot, so that a package's units stay as enabled or disabled as they were.
constexpr const char* kNodeTarget = "postern-node.target";

inline std::string unitPath(const std::string& unit) { return "/etc/systemd/system/" + unit; }
// After kubeadm's 10-kubeadm.conf, and before the override.conf of `systemctl edit`.
inline std::string dropInPath(const std::string& unit) {
  return unitPath(unit) + ".d/50-postern-join.conf";
}

// What the user asked for.
struct Request {
  std::string server;
  std::string program;
  std::string token;
  std::string node;
  std::vector<Ip> addresses;
  std::vector<std::string> labels;
  std::vector<std::string> taints;
  std::map<std::string, std::string> proxyVariables;
  std::string apiCache = "off";
  bool runsKubeProxy = true;
};

// What the server says.
struct Cluster {
  // From the answer to /v1-PROGRAM/config.
  static Cluster from(const json::Value& settings);

  bool hasKubernetes = false;
  bool hasPodNetwork = false;
  bool wantsKubeProxy = true;
  std::vector<std::string> dnsAddresses;
  std::string domain;
  std::vector<Cidr> podRanges;
  bool knowsNode = false;  // It takes the certificate that this machine has.
};

struct KubernetesProgram {
  std::string path;
  int minor = 0;
};

struct Runtime {
  // From the entries `config` and `cniconfig` of containerd's status. Others have neither.
  static Runtime from(std::string socket, std::string_view config, std::string_view cniConfig);

  std::string socket;
  bool usesSystemdCgroups = false;
  std::string cniConfigFolder = "/etc/cni/net.d";
  std::vector<std::string> cniPluginFolders{"/opt/cni/bin", "/usr/libexec/cni"};
};

struct Unit {
  static constexpr const char* kProperties =
      "LoadState,ActiveState,UnitFileState,FragmentPath,MainPID,StatusText";
  // From what `systemctl show` prints of those.
  static Unit from(std::string_view listing);

  std::string file;  // Empty if there is no such unit.
  bool isMasked = false;
  bool isEnabled = false;
  bool isActive = false;
  std::string process;
  std::string status;
};

struct Machine {
  [[nodiscard]] Unit unit(const std::string& name) const;
  // Empty if it is not there, or cannot be read.
  [[nodiscard]] std::string textOf(const std::string& path) const;

  bool isRoot = false;
  bool hasSystemd = false;
  std::string postern;  // This program's path.
  Result<KubernetesProgram> kubelet;
  Result<KubernetesProgram> kubeProxy;
  Result<Runtime> runtime;
  Result<std::string> resolvConf;
  std::set<std::string> tools;  // Of nft, iptables and conntrack.
  std::set<std::string> cniPlugins;
  std::vector<std::string> otherNetworks;  // CNI configurations that are not the agent's.
  std::string otherKubelet;                // A file which shows that someone else set one up.
  std::set<uint16_t> listeningPorts;
  std::pair<int, int> kernel;
  bool hasTun = false;
  bool dropsForwarded = false;
  std::vector<podnet::InterfaceAddress> addresses;
  bool swaps = false;
  std::map<std::string, Unit> units;
  // What there is at the paths that join writes. An error for what is no plain, readable file.
  std::map<std::string, Result<std::string>> files;
  std::set<std::string> folders;  // Likewise.
};

// Whether a resolv.conf names a server that is not on loopback, where a pod would not find it.
bool namesRemoteServer(std::string_view resolvConf);

}  // namespace postern::setup
