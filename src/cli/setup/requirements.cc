#include "cli/setup/requirements.h"

#include <algorithm>
#include <array>
#include <string>

#include "base/text.h"
#include "cli/setup/texts.h"
#include "kube/version.h"
#include "podnet/node/machine/cni_config.h"

namespace postern::setup {
namespace {

using doctor::broken;
using doctor::doubtful;
using doctor::Finding;
using doctor::skipped;
using doctor::sound;

constexpr int kFirstMinorWithoutConntrack = 32;
constexpr uint16_t kKubeletsPort = 10250;
constexpr uint16_t kKubeProxysPort = 10256;

Finding judgePostern(const std::string& path) {
  constexpr const char* kRemedy =
      "Install the package, or copy it to /usr/local/bin, and run that.";
  const auto holdsIt = [&](const char* folder) { return path.starts_with(folder); };
  if (std::ranges::any_of(std::array{"/tmp/", "/var/tmp/", "/run/", "/dev/"}, holdsIt))
    return broken(path + " may be gone after a reboot", kRemedy);
  if (path.find_first_of("\"'\\$") != std::string::npos || printable(path) != path)
    return broken("systemd cannot run a program with the path " + path, kRemedy);
  return sound("the agent will run " + path);
}

Finding judgeProgram(std::string_view name, const Result<KubernetesProgram>& program) {
  const std::string remedy = fmt::format(
      "Install {} 1.{} or later on PATH, no newer than the API server.", name, kube::kOldestMinor);
  if (!program) return broken(program.error().message, remedy);
  const std::string seen = fmt::format("{} is 1.{}", program->path, program->minor);
  return program->minor < kube::kOldestMinor ? broken(seen, remedy) : sound(seen);
}

Finding judgeRuntime(const Result<Runtime>& runtime) {
  if (!runtime) {
    return broken(runtime.error().message,
                  "Install and start containerd or CRI-O. containerd's config.toml must not list "
                  "\"cri\" in disabled_plugins.");
  }
  return sound(fmt::format("{} answers, and its cgroup driver is {}", runtime->socket,
                           runtime->usesSystemdCgroups ? "systemd" : "cgroupfs"));
}

Finding judgeOtherOwners(const Request& request, const Machine& machine) {
  if (!machine.otherKubelet.empty()) {
    return broken(machine.otherKubelet + " is of a kubelet that join did not set up",
                  "To keep it in its cluster, use `postern agent --kubeconfig`. Otherwise remove "
                  "it, as with `kubeadm reset`.");
  }
  const auto isTaken = [&](uint16_t port, const char* unit) {
    const bool isOurs = machine.unit(unit).isActive && machine.files.contains(dropInPath(unit));
    return machine.listeningPorts.contains(port) && !isOurs;
  };
  if (isTaken(kKubeletsPort, kKubeletUnit))
    return broken("another program has the kubelet's port, 10250",
                  "Stop it, as with `systemctl stop kubelet`.");
  if (request.runsKubeProxy && isTaken(kKubeProxysPort, kKubeProxyUnit)) {
    return broken("another program has kube-proxy's port, 10256",
                  "Stop it. If the cluster runs kube-proxy in pods, give --no-kube-proxy.");
  }
  return sound("no other kubelet runs here");
}

Finding judgeProxysTools(const Machine& machine) {
  std::vector<std::string> needed{proxiesByNftables(machine) ? "nft" : "iptables"};
  if (machine.kubeProxy && machine.kubeProxy->minor < kFirstMinorWithoutConntrack)
    needed.emplace_back("conntrack");
  const std::string all = joinWith(needed, " and ");
  std::erase_if(needed, [&](const std::string& tool) { return machine.tools.contains(tool); });
  if (needed.empty()) return sound("kube-proxy will use " + all);
  const std::string detail = "kube-proxy needs " + joinWith(needed, " and ");
  std::ranges::replace(needed, std::string("nft"), std::string("nftables"));
  return broken(detail, "Install " + joinWith(needed, " and ") + ".");
}

Finding judgeCniPlugins(const Machine& machine) {
  std::vector<std::string> missing;
  for (const char* plugin : podnet::kCniPlugins) {
    if (!machine.cniPlugins.contains(plugin)) missing.emplace_back(plugin);
  }
  const std::string folders =
      joinWith(machine.runtime.value_or(Runtime()).cniPluginFolders, " or ");
  if (missing.empty()) return sound("the standard plugins are in " + folders);
  return broken(fmt::format("no {} in {}", joinWith(missing, ", "), folders),
                "Install the standard CNI plugins where the container runtime looks for them. "
                "Debian's package is containernetworking-plugins.");
}

Finding judgePodNetwork(const Machine& machine, const std::vector<Cidr>& podRanges) {
  std::vector<std::string> lacks;
  if (!machine.hasTun) lacks.emplace_back("/dev/net/tun, from the kernel module tun");
  if (!machine.tools.contains("nft")) lacks.emplace_back("nft, from nftables");
  if (!lacks.empty())
    return broken("the pod network needs " + joinWith(lacks, ", and "), "Install what is missing.");
  if (const Result<> apart = podnet::checkApart(podRanges, machine.addresses); !apart) {
    return broken(apart.error().message,
                  "Delete that interface if another pod network has left it. Otherwise give the "
                  "site other addresses, or a new cluster another --cluster-cidr.");
  }
  if (machine.dropsForwarded) {
    return doubtful("a firewall drops forwarded packets by default, as Docker's and ufw's do",
                    "Let it forward from and to the cluster's pod range.");
  }
  return sound("the machine has what the pod network needs");
}

Finding judgeOtherNetworks(const Machine& machine) {
  if (machine.otherNetworks.empty()) return sound("no other network is configured");
  return broken("another network has " + joinWith(machine.otherNetworks, ", "),
                "Move that away if it is not in use. A node has one pod network.");
}

Finding judgeResolver(const Result<std::string>& resolvConf) {
  if (resolvConf) return sound("names outside the cluster are looked up by " + *resolvConf);
  return broken(resolvConf.error().message,
                "Give --resolv-conf a file with a nameserver that is not on loopback.");
}

}  // namespace

std::vector<doctor::Report::Line> judgeMachine(const Request& request,
                                               const std::optional<Cluster>& cluster,
                                               const Machine& machine) {
  const auto forPodNetwork = [&](Finding finding) {
    if (cluster && !cluster->hasPodNetwork) return skipped("the server has no --pod-network");
    if (cluster || finding.status != Finding::Status::Failed) return finding;
    return doubtful(finding.detail, "If the server has --pod-network: " + finding.remedy);
  };
  const auto forKubeProxy = [&](Finding finding) {
    return request.runsKubeProxy ? std::move(finding) : skipped("join runs no kube-proxy");
  };
  return {
      {"root", machine.isRoot ? sound("this is root") : broken("this is not root", "Use sudo.")},
      {"systemd",
       machine.hasSystemd
           ? sound("systemd is running")
           : broken("systemd is not running",
                    "Set the node up by hand, as the manual's page on setting a node up says.")},
      {"postern", judgePostern(machine.postern)},
      {"kubelet", judgeProgram("kubelet", machine.kubelet)},
      {"kube-proxy", forKubeProxy(judgeProgram("kube-proxy", machine.kubeProxy))},
      {"tools", forKubeProxy(judgeProxysTools(machine))},
      {"runtime", judgeRuntime(machine.runtime)},
      {"cni-plugins", forPodNetwork(judgeCniPlugins(machine))},
      {"cni-config", forPodNetwork(judgeOtherNetworks(machine))},
      {"pod-network",
       forPodNetwork(judgePodNetwork(machine, cluster.value_or(Cluster()).podRanges))},
      {"resolver", judgeResolver(machine.resolvConf)},
      {"swap", machine.swaps
                   ? doubtful("swap is on, so pods' Secrets may reach the disk",
                              "The kubelet runs all the same. Turn swap off, or encrypt it.")
                   : sound("swap is off")},
      {"owner", judgeOtherOwners(request, machine)},
  };
}

}  // namespace postern::setup
