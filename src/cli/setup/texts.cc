#include "cli/setup/texts.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/text.h"

namespace postern::setup {
namespace {

constexpr int kFirstMinorWithNftables = 31;
constexpr int kFirstMinorThatReloadsCertificate = 31;
constexpr std::pair kFirstKernelForNftables{5, 13};

std::string agentFile(std::string_view name) { return fmt::format("{}/{}", kAgentFolder, name); }

// For a setting in which systemd expands no variable.
std::string unitText(std::string_view text) {
  if (!text.empty() && std::ranges::all_of(text, [](char c) {
        return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
               std::string_view("/-_.,:=").contains(c);
      })) {
    return std::string(text);
  }
  std::string word = "\"";
  for (const char c : text) {
    if (static_cast<uint8_t>(c) < ' ' || c == '\x7f') {
      word += fmt::format("\\x{:02x}", static_cast<uint8_t>(c));
      continue;
    }
    if (c == '"' || c == '\\') word += '\\';
    if (c == '%') word += '%';
    word += c;
  }
  return word + '"';
}

// In place of whatever the unit and the drop-ins before this one would run.
std::string commandLine(std::vector<std::string> words) {
  std::ranges::transform(words, words.begin(), unitWord);
  return "ExecStart=\nExecStart=" + joinWith(words, " ");
}

// It fails until the agent has its credentials, which may take an administrator's approval.
std::string dropInForKubernetes(const std::string& name, std::string_view variable,
                                std::vector<std::string> command) {
  return fmt::format(
      "[Unit]\nAfter={} containerd.service crio.service\nStartLimitIntervalSec=0\n"
      "[Service]\nEnvironmentFile=-/etc/default/{}\n{} ${}\nRestart=always\nRestartSec=5s\n",
      kAgentUnit, name, commandLine(std::move(command)), variable);
}

// Its kubeconfig then names another port, and this change of its drop-in has it restarted.
std::string noteOfCache(const Request& request) {
  return request.apiCache != "off" ? "# It asks the agent's API cache.\n" : "";
}

std::string pathOf(const Result<KubernetesProgram>& program) {
  return program ? program->path : "";
}

}  // namespace

bool proxiesByNftables(const Machine& machine) {
  const bool isTooOld = machine.kubeProxy && machine.kubeProxy->minor < kFirstMinorWithNftables;
  return !isTooOld && machine.kernel >= kFirstKernelForNftables &&
         (machine.tools.contains("nft") || !machine.tools.contains("iptables"));
}

std::string unitWord(std::string_view text) {
  std::string doubled;
  for (const char c : text) doubled.append(c == '$' ? 2 : 1, c);
  return unitText(doubled);
}

json::Object agentOptions(const Request& request, const Cluster& cluster, const Runtime& runtime) {
  json::Object options{{"server", request.server},
                       {"token-file", kTokenPath},
                       {"node-name", request.node},
                       {"data-dir", kDataDir}};
  const auto addList = [&](const char* key, const std::vector<std::string>& values) {
    if (!values.empty()) options[key] = json::arrayOf(values);
  };
  addList("node-ip", textsOf(request.addresses));
  addList("node-label", request.labels);
  addList("node-taint", request.taints);
  if (request.program != "k3s") options["program"] = request.program;
  if (request.apiCache != "off") options["api-cache"] = request.apiCache;
  if (cluster.hasPodNetwork) options["cni-conf-dir"] = runtime.cniConfigFolder;
  return options;
}

// JSON is YAML, and quotes whatever a value holds.
std::string yamlOf(const json::Object& options) {
  std::string text;
  for (const auto& [key, value] : options)
    text += fmt::format("{}: {}\n", std::string(key), json::serialize(value));
  return text;
}

std::string proxyVariables(const Request& request) {
  std::string text;
  for (const auto& [name, value] : request.proxyVariables) {
    text += name + "=\"";
    for (const char c : value) {
      if (std::string_view("\"\\$`").contains(c)) text += '\\';
      text += c;
    }
    text += "\"\n";
  }
  return text;
}

std::string kubeletConfig(const Cluster& cluster, const Runtime& runtime,
                          const std::string& resolvConf) {
  const json::Object clientCa{{"clientCAFile", agentFile("client-ca.crt")}};
  return fmt::format("# Put your own settings in {}/NAME.conf.\n", kKubeletDropIns) +
         yamlOf({{"apiVersion", "kubelet.config.k8s.io/v1beta1"},
                 {"kind", "KubeletConfiguration"},
                 {"authentication", json::Object{{"x509", clientCa}}},
                 {"tlsCertFile", agentFile("serving-kubelet.crt")},
                 {"tlsPrivateKeyFile", agentFile("serving-kubelet.key")},
                 {"rotateCertificates", false},
                 {"clusterDNS", json::arrayOf(cluster.dnsAddresses)},
                 {"clusterDomain", cluster.domain},
                 {"resolvConf", resolvConf},
                 {"containerRuntimeEndpoint", "unix://" + runtime.socket},
                 {"cgroupDriver", runtime.usesSystemdCgroups ? "systemd" : "cgroupfs"},
                 {"failSwapOn", false}});
}

std::string baseUnit(const std::string& unit) {
  if (unit == kAgentUnit) return std::string(packagedAgentUnit());
  return fmt::format(
      "[Unit]\nDescription=Kubernetes' {}\nWants=network-online.target\n"
      "After=network-online.target\n",
      unit.substr(0, unit.find('.')));
}

std::string agentDropIn(const Request& request, const Cluster& cluster, const Machine& machine) {
  std::string text =
      "[Service]\n" + commandLine({machine.postern, "agent", "--config", kAgentOptionsPath}) + "\n";
  if (!request.proxyVariables.empty())
    text += fmt::format("EnvironmentFile={}\n", kProxyVariablesPath);
  if (!cluster.hasPodNetwork) return text;
  const Runtime usual;
  const std::string folder = machine.runtime.value_or(usual).cniConfigFolder;
  for (const std::string_view line : splitList(packagedPodNetworkDropIn(), '\n')) {
    if (line.starts_with('#')) continue;
    const auto around = cut(line, "-" + usual.cniConfigFolder);
    text += around ? fmt::format("{}{}{}\n", around->first, unitText("-" + folder), around->second)
                   : fmt::format("{}\n", line);
  }
  return text;
}

std::string kubeletDropIn(const Request& request, const Machine& machine) {
  std::vector<std::string> command{
      pathOf(machine.kubelet), fmt::format("--config={}", kKubeletConfigPath),
      fmt::format("--config-dir={}", kKubeletDropIns),
      "--kubeconfig=" + agentFile("kubelet.kubeconfig"), "--hostname-override=" + request.node};
  // It takes one of each family.
  std::vector<Ip> addresses;
  for (const Ip& address : request.addresses) {
    if (std::ranges::count(addresses, address.isV4(), &Ip::isV4) == 0) addresses.push_back(address);
  }
  if (!addresses.empty()) command.push_back("--node-ip=" + joinWith(textsOf(addresses), ","));
  std::string text = dropInForKubernetes("kubelet", "KUBELET_EXTRA_ARGS", std::move(command)) +
                     noteOfCache(request);
  if (machine.kubelet && machine.kubelet->minor < kFirstMinorThatReloadsCertificate)
    text += "# This release reads its serving certificate only as it starts.\nRuntimeMaxSec=30d\n";
  return text;
}

std::string kubeProxyDropIn(const Request& request, const Cluster& cluster,
                            const Machine& machine) {
  std::vector<std::string> command{
      pathOf(machine.kubeProxy), "--kubeconfig=" + agentFile("kubeproxy.kubeconfig"),
      "--hostname-override=" + request.node,
      proxiesByNftables(machine) ? "--proxy-mode=nftables" : "--proxy-mode=iptables"};
  if (!cluster.podRanges.empty())
    command.push_back("--cluster-cidr=" + joinWith(textsOf(cluster.podRanges), ","));
  return dropInForKubernetes("kube-proxy", "KUBE_PROXY_EXTRA_ARGS", std::move(command)) +
         noteOfCache(request);
}

std::string nodeTarget(const Request& request) {
  return fmt::format(
      "[Unit]\nDescription=This machine as a node of Postern's\nWants={} {}{}\n"
      "[Install]\nWantedBy=multi-user.target\n",
      kAgentUnit, kKubeletUnit, request.runsKubeProxy ? fmt::format(" {}", kKubeProxyUnit) : "");
}

}  // namespace postern::setup
