#include "cli/setup/facts.h"

#include <algorithm>

#include "base/text.h"
#include "nodes/approval/host/readings.h"
#include "nodes/join/protocol.h"

namespace postern::setup {

Cluster Cluster::from(const json::Value& settings) {
  Cluster cluster{.hasKubernetes = !json::flag(settings, "/DisableAPIServer"),
                  .hasPodNetwork = json::flag(settings, fmt::format("/{}", join::kPodNetworkKey)),
                  .wantsKubeProxy = !json::flag(settings, "/DisableKubeProxy"),
                  .dnsAddresses = json::texts(settings, "/ClusterDNSs"),
                  .domain = json::text(settings, "/ClusterDomain"),
                  .podRanges = join::rangesUnder(settings, "ClusterIPRange")};
  if (cluster.dnsAddresses.empty()) cluster.dnsAddresses = {json::text(settings, "/ClusterDNS")};
  std::erase_if(cluster.dnsAddresses, [](const std::string& text) { return !Ip::parse(text); });
  if (!isDnsName(cluster.domain)) cluster.domain = "cluster.local";
  return cluster;
}

Runtime Runtime::from(std::string socket, std::string_view config, std::string_view cniConfig) {
  Runtime runtime{std::move(socket)};
  const json::Value settings = json::parse(config).value_or(nullptr);
  const std::string name = json::text(settings, "/containerd/defaultRuntimeName");
  runtime.usesSystemdCgroups =
      json::flag(settings, "/containerd/runtimes/" + name + "/options/SystemdCgroup");
  const json::Value cni = json::parse(cniConfig).value_or(nullptr);
  if (std::string folder = json::text(cni, "/PluginConfDir"); !folder.empty())
    runtime.cniConfigFolder = std::move(folder);
  if (std::vector<std::string> folders = json::texts(cni, "/PluginDirs"); !folders.empty())
    runtime.cniPluginFolders = std::move(folders);
  return runtime;
}

Unit Unit::from(std::string_view listing) {
  const auto property = [&](std::string_view name) {
    return std::string(host::propertyIn(listing, name));
  };
  return {.file = property("FragmentPath"),
          .isMasked = property("LoadState") == "masked",
          .isEnabled = property("UnitFileState") == "enabled",
          .isActive = property("ActiveState") == "active",
          .process = property("MainPID"),
          .status = property("StatusText")};
}

Unit Machine::unit(const std::string& name) const {
  const auto found = units.find(name);
  return found != units.end() ? found->second : Unit();
}

std::string Machine::textOf(const std::string& path) const {
  const auto found = files.find(path);
  return found != files.end() ? found->second.value_or("") : "";
}

bool namesRemoteServer(std::string_view resolvConf) {
  std::string text(resolvConf);
  std::ranges::replace(text, '\t', ' ');
  return std::ranges::any_of(splitList(text, '\n'), [](std::string_view line) {
    const auto words = splitList(line, ' ');
    if (words.size() < 2 || words[0] != "nameserver") return false;
    const auto address = Ip::parse(words[1]);
    return address && !address->isLoopback() && !address->isUnspecified();
  });
}

}  // namespace postern::setup
