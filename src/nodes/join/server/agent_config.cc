#include "nodes/join/server/agent_config.h"

#include <algorithm>

#include "nodes/join/protocol.h"

namespace postern::join {
namespace {

Result<> setRanges(json::Object& config, const std::string& key, const std::vector<Cidr>& ranges,
                   std::string_view flag) {
  const std::vector<Cidr> given = rangesUnder(config, key);
  if (!given.empty() && given != ranges) {
    return fail(Fault::Invalid, "its {} is {}; give the server that {}", key,
                fmt::join(textsOf(given), ","), flag);
  }
  json::Array& all = config[key + "s"].emplace_array();
  for (const Cidr& range : ranges) all.push_back(rangeForGo(range));
  if (!ranges.empty()) config[key] = rangeForGo(ranges.front());
  return {};
}

// Whether the first is IPv4, and whether there is one of the other family.
std::pair<bool, bool> familiesOf(const std::vector<Cidr>& ranges) {
  const bool isV4 = ranges.front().network().isV4();
  return {isV4, std::ranges::any_of(
                    ranges, [&](const Cidr& range) { return range.network().isV4() != isV4; })};
}

// As in k3s and kubeadm.
std::string tenthHost(const Cidr& range) {
  std::string bytes(range.network().bytes());
  bytes.back() = static_cast<char>(bytes.back() + 10);
  return Ip::fromBytes(bytes).value().text();
}

}  // namespace

Result<> checkRangeFamilies(const routing::Policy& policy) {
  const std::vector<Cidr>& pods = policy.podRanges;
  const std::vector<Cidr>& services = policy.serviceRanges;
  if (pods.empty() || services.empty() || familiesOf(pods) == familiesOf(services)) return {};
  return fail(Fault::Invalid,
              "k3s's agents do not start unless --cluster-cidr ({}) and --service-cidr ({}) have "
              "the same IP families, with the same one first",
              fmt::join(textsOf(pods), ","), fmt::join(textsOf(services), ","));
}

Result<json::Object> agentConfig(const routing::Policy& policy, AgentPorts ports,
                                 const json::Value& given) {
  json::Object config = given.is_object() ? given.get_object() : json::Object();
  TRY(setRanges(config, "ClusterIPRange", policy.podRanges, "--cluster-cidr"));
  TRY(setRanges(config, "ServiceIPRange", policy.serviceRanges, "--service-cidr"));
  const std::string domain = json::text(given, "/ClusterDomain");
  if (!domain.empty() && domain != policy.clusterDomain) {
    return fail(Fault::Invalid, "its ClusterDomain is {}; give the server that --cluster-domain",
                domain);
  }
  // Its agents find each other by a route that Postern does not have, and would share nothing.
  if (json::flag(given, "/EmbeddedRegistry")) {
    return fail(Fault::Invalid,
                "Postern does not support k3s's embedded registry; set EmbeddedRegistry to false");
  }
  if (given.is_object()) TRY(checkRangeFamilies(policy));
  config["ClusterDomain"] = policy.clusterDomain;
  config["EgressSelectorMode"] = tunnel::nameOf(policy.mode);
  config["SupervisorPort"] = ports.supervisor;
  config["HTTPSPort"] = ports.api;
  config["DisableAPIServer"] = !policy.hasKubernetes;
  config.erase(kPodNetworkKey);
  if (policy.hasPodNetwork) config[kPodNetworkKey] = true;

  // These do not replace what is there.
  if (!config.contains("ClusterDNS") && !config.contains("ClusterDNSs") &&
      !policy.serviceRanges.empty()) {
    const std::string dns = tenthHost(policy.serviceRanges.front());
    config["ClusterDNS"] = dns;
    config["ClusterDNSs"] = json::arrayOf({dns});
  }
  config.emplace("ServiceNodePortRange", json::Object{{"Base", 30000}, {"Size", 2768}});
  config.emplace("FlannelBackend", "none");
  config.emplace("DisableCCM", true);
  config.emplace("DisableNPC", true);
  config.emplace("DisableKubeProxy", false);
  return config;
}

}  // namespace postern::join
