#include "podnet/node/machine/cni_config.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <utility>

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "podnet/node/tun_device.h"

namespace postern::podnet {
namespace {

constexpr const char* kNetworkName = "postern";

std::string cniFileIn(const std::string& folder) { return folder + "/10-postern.conflist"; }

json::Value parsedOrNull(const std::string& path) {
  return json::parse(readFile(path).value_or("")).value_or(nullptr);
}

bool isOurNetwork(const json::Value& config) {
  return json::text(config, "/name") == kNetworkName && !json::items(config, "/plugins").empty();
}

json::Object ptpPluginFor(const std::vector<Cidr>& ranges) {
  json::Array pools;
  json::Array routes;
  for (const Cidr& range : ranges) {
    pools.emplace_back(json::Array(1, json::Object{{"subnet", range.text()}}));
    routes.emplace_back(json::Object{{"dst", range.network().isV4() ? "0.0.0.0/0" : "::/0"}});
  }
  // Its leases are on the disk, so an address from before a reboot is not soon another pod's.
  const json::Object ipam{
      {"type", "host-local"}, {"ranges", std::move(pools)}, {"routes", std::move(routes)}};
  return {{"type", "ptp"}, {"mtu", TunDevice::kMtu}, {"ipam", ipam}};
}

}  // namespace

Result<std::string> cniConfigFor(const std::vector<Cidr>& ranges, std::string_view present) {
  const json::Object ours = ptpPluginFor(ranges);
  if (present.empty()) {
    const json::Object hostPorts{{"type", "portmap"},
                                 {"capabilities", json::Object{{"portMappings", true}}}};
    return json::serialize(json::Object{{"cniVersion", "0.4.0"},
                                        {"name", kNetworkName},
                                        {"plugins", json::Array{ours, hostPorts}}}) +
           "\n";
  }
  TRY_ASSIGN(json::Value config, json::parse(present));
  if (!isOurNetwork(config)) return fail(Fault::Conflict, "it is not of Postern's network");
  json::Value& first = config.at("plugins").at(0);
  if (first == ours) return std::string(present);
  first = ours;
  return json::serialize(config) + "\n";
}

Result<std::vector<std::string>> otherNetworksIn(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code problem;
  for (const auto& entry : std::filesystem::directory_iterator(folder, problem)) {
    const std::filesystem::path ending = entry.path().extension();
    if (ending != ".conf" && ending != ".conflist" && ending != ".json") continue;
    const json::Value config = parsedOrNull(entry.path());
    const bool isLoopback = json::text(config, "/type") == "loopback" ||
                            json::text(config, "/plugins/0/type") == "loopback";
    if (!isLoopback && !isOurNetwork(config)) paths.push_back(entry.path());
  }
  if (problem && problem != std::errc::no_such_file_or_directory)
    return fail(Fault::Unavailable, "reading {}: {}", folder, describeErrno(problem.value()));
  std::ranges::sort(paths);
  return paths;
}

Result<> refuseOtherNetworks(const std::string& folder) {
  if (pathExists(cniFileIn(folder))) return {};
  TRY_ASSIGN(const std::vector<std::string> others, otherNetworksIn(folder));
  if (others.empty()) return {};
  return fail(Fault::Conflict, "another network has {}; move that away if it is not in use",
              printable(joinWith(others, " and ")));
}

Result<> writeCniConfig(const std::string& folder, const std::vector<Cidr>& ranges) {
  TRY(refuseOtherNetworks(folder));
  const std::string path = cniFileIn(folder);
  const Result<std::string> present = readFile(path);
  if (!present && present.error().fault != Fault::NotFound) return fail(present.error());
  const Result<std::string> wanted = cniConfigFor(ranges, present.value_or(""));
  if (!wanted) return wanted.error().within("{}", path);
  return present == *wanted ? Result<>() : writeFile(path, *wanted);
}

Result<> removeCniConfig(const std::string& folder) {
  const std::string path = cniFileIn(folder);
  if (!isOurNetwork(parsedOrNull(path)) || ::unlink(path.c_str()) == 0) return {};
  return fail(Fault::Internal, "removing {}: {}", path, describeErrno(errno));
}

}  // namespace postern::podnet
