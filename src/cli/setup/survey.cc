#include "cli/setup/survey.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <utility>
#include <vector>

#include "base/file.h"
#include "base/text.h"
#include "cli/setup/plan.h"
#include "cli/setup/runtime.h"
#include "kube/version.h"
#include "nodes/approval/host/program.h"
#include "nodes/approval/host/readings.h"
#include "podnet/node/machine/cni_config.h"

namespace postern::setup {
namespace {

bool isProgram(const std::string& path) {
  std::error_code problem;
  return std::filesystem::is_regular_file(path, problem) && ::access(path.c_str(), X_OK) == 0;
}

// Empty if it is in none of the folders.
std::string findIn(std::string_view folders, std::string_view name) {
  for (const std::string_view folder : splitList(folders, ':')) {
    std::string path = fmt::format("{}/{}", folder, name);
    if (path.starts_with('/') && isProgram(path)) return path;
  }
  return "";
}

// Where systemd's services look.
constexpr std::string_view kServicesPath =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

Result<KubernetesProgram> surveyProgram(std::string_view name) {
  const char* ours = std::getenv("PATH");
  const std::string path =
      findIn(fmt::format("{}:{}", ours != nullptr ? ours : "", kServicesPath), name);
  if (path.empty()) return fail(Fault::NotFound, "there is no {} on PATH", name);
  TRY_ASSIGN(const std::string line, host::outputOf({path, "--version"}));
  const Result<int> minor = kube::minorOf(splitAt(trim(line), ' ').back());
  if (!minor) return minor.error().within("{} --version", path);
  return KubernetesProgram{path, *minor};
}

// A pod cannot reach a stub on the machine's loopback, and CoreDNS would ask itself.
Result<std::string> chooseResolvConf(const std::string& given) {
  std::vector<std::string> paths{"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf",
                                 "/run/NetworkManager/no-stub-resolv.conf"};
  if (!given.empty()) {
    TRY(readFile(given));
    paths = {absolutePath(given)};
  }
  for (const std::string& path : paths) {
    if (namesRemoteServer(readFile(path).value_or(""))) return path;
  }
  return fail(Fault::NotFound, "{} names no server that a pod could reach", paths.front());
}

std::string findOtherKubelet(const Machine& machine) {
  for (const char* path :
       {"/etc/kubernetes/kubelet.conf", "/etc/kubernetes/bootstrap-kubelet.conf",
        "/var/lib/kubelet/kubeconfig", "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
        "/var/lib/rancher/rke2/agent/kubelet.kubeconfig"}) {
    if (pathExists(path)) return path;
  }
  // A package's unit names none. One that does is somebody's work, which a drop-in would override.
  std::string file = machine.unit(kKubeletUnit).file;
  return readFile(file).value_or("").contains("--kubeconfig") ? std::move(file) : "";
}

std::set<uint16_t> findListeningPorts() {
  std::set<uint16_t> ports;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    const std::string rows = readFile(table).value_or("");
    for (const std::string_view row : splitList(rows, '\n')) {
      const auto socket = host::TcpSocket::parse(row);
      if (socket && !socket->remote) ports.insert(socket->port);
    }
  }
  return ports;
}

std::pair<int, int> kernelVersion() {
  utsname system{};
  ::uname(&system);
  const auto parts = splitAt(system.release, '.');
  if (parts.size() < 2) return {};
  const std::string_view minor = parts[1].substr(0, parts[1].find_first_not_of("0123456789"));
  return {parseNumber<int>(parts[0]).value_or(0), parseNumber<int>(minor).value_or(0)};
}

void surveyNetwork(Machine& machine) {
  const Runtime runtime = machine.runtime.value_or(Runtime());
  for (const char* tool : {"nft", "iptables", "conntrack"}) {
    if (!findIn(kServicesPath, tool).empty()) machine.tools.insert(tool);
  }
  for (const char* plugin : podnet::kCniPlugins) {
    if (!findIn(joinWith(runtime.cniPluginFolders, ":"), plugin).empty())
      machine.cniPlugins.insert(plugin);
  }
  machine.otherNetworks =
      podnet::otherNetworksIn(runtime.cniConfigFolder).value_or(std::vector<std::string>());
  machine.hasTun = pathExists("/dev/net/tun");
  machine.addresses = podnet::addressesOfMachine();
  const std::string chains = host::outputOf({"nft", "list", "chains"}).value_or("");
  machine.dropsForwarded = std::ranges::any_of(splitList(chains, '\n'), [](std::string_view line) {
    return line.contains("hook forward") && line.contains("policy drop");
  });
  machine.listeningPorts = findListeningPorts();
  if (pathExists(runtime.cniConfigFolder)) machine.folders.insert(runtime.cniConfigFolder);
}

void surveyFiles(Machine& machine) {
  for (const std::string& path : plannedFiles()) {
    if (isSymlink(path)) {
      machine.files[path] = fail(Fault::Conflict, "{} is a link, which join did not make", path);
    } else if (pathExists(path)) {
      machine.files[path] = readFile(path);
    }
  }
  for (const std::string& path : plannedFolders()) {
    if (pathExists(path)) machine.folders.insert(path);
  }
}

}  // namespace

Unit surveyUnit(const std::string& name) {
  return Unit::from(
      host::outputOf({"systemctl", "show", "--property", Unit::kProperties, name}).value_or(""));
}

Machine surveyMachine(const std::string& runtimeEndpoint, const std::string& resolvConf) {
  std::error_code problem;
  Machine machine{.isRoot = ::geteuid() == 0,
                  .hasSystemd = pathExists("/run/systemd/system"),
                  .postern = std::filesystem::read_symlink("/proc/self/exe", problem),
                  .kubelet = surveyProgram("kubelet"),
                  .kubeProxy = surveyProgram("kube-proxy"),
                  .runtime = surveyRuntime(runtimeEndpoint),
                  .resolvConf = chooseResolvConf(resolvConf),
                  .kernel = kernelVersion()};
  machine.swaps = splitList(readFile("/proc/swaps").value_or(""), '\n').size() > 1;
  for (const char* unit : {kAgentUnit, kKubeletUnit, kKubeProxyUnit, kNodeTarget}) {
    if (machine.hasSystemd) machine.units[unit] = surveyUnit(unit);
  }
  machine.otherKubelet = findOtherKubelet(machine);
  surveyNetwork(machine);
  surveyFiles(machine);
  return machine;
}

}  // namespace postern::setup
