#include "server/control_plane_flags.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <string_view>

#include "base/file.h"
#include "base/text.h"
#include "server/layout.h"

namespace postern::server {
namespace {

constexpr uint16_t kOwnApiServerPort = 6444;
constexpr std::string_view kEtcdOnLoopback = "http://127.0.0.1:2379";
constexpr std::string_view kTokenIssuer = "https://kubernetes.default.svc";
// The controller manager divides an IPv6 range into at most 2^16.
constexpr int kMostIpv6NodeBits = 16;

Result<std::string> rangesForKubernetes(const std::vector<Cidr>& ranges, std::string_view option) {
  const auto ipv4 =
      std::ranges::count_if(ranges, [](const Cidr& range) { return range.network().isV4(); });
  if (ranges.empty() || ipv4 > 1 || std::ssize(ranges) - ipv4 > 1)
    return fail(Fault::Invalid, "{}: Kubernetes takes one range, or one of each IP family", option);
  std::vector<std::string> texts(ranges.size());
  std::ranges::transform(ranges, texts.begin(), &Cidr::text);
  return joinWith(texts, ",");
}

Result<int> nodeMaskIn(const Cidr& pods, std::optional<int> given) {
  const bool isV4 = pods.network().isV4();
  const std::string_view family = isV4 ? "ipv4" : "ipv6";
  // A node's range holds its own address and at least one pod's.
  const int longest = isV4 ? 30 : std::min(126, pods.bits() + kMostIpv6NodeBits);
  const int mask = given.value_or(isV4 ? 24 : std::min(64, longest));
  // By default never a range for one node alone, which would show only when the second joins.
  if (mask <= longest && (given ? mask >= pods.bits() : mask > pods.bits())) return mask;
  return fail(Fault::Invalid,
              "--cluster-cidr {} cannot be divided into a /{} for each node; give a wider range, "
              "or a --node-cidr-mask-size-{} from {} to {}",
              pods.text(), mask, family, std::min(pods.bits() + 1, longest), longest);
}

Flags etcdFlags(const admin::EtcdSettings& etcd) {
  std::vector<std::string> urls(etcd.servers.size());
  std::ranges::transform(etcd.servers, urls.begin(), &Url::text);
  Flags flags{{"etcd-servers", urls.empty() ? std::string(kEtcdOnLoopback) : joinWith(urls, ",")}};
  for (const auto& [name, file] : Flags{{"etcd-cafile", etcd.caFile},
                                        {"etcd-certfile", etcd.certificateFile},
                                        {"etcd-keyfile", etcd.keyFile}}) {
    if (!file.empty()) flags.emplace_back(name, absolutePath(file));
  }
  return flags;
}

// Its health and metrics are on loopback, for callers whom the API server allows.
Flags flagsOfApiClient(const Layout& layout, std::string_view user) {
  return {{"kubeconfig", layout.kubeconfig(user)},
          {"bind-address", "127.0.0.1"},
          {"authentication-kubeconfig", layout.kubeconfig(user)},
          {"authorization-kubeconfig", layout.kubeconfig(user)},
          {"client-ca-file", layout.tls("client-ca.crt")},
          // With the look-up, it would exit if the API server were not up yet.
          {"authentication-skip-lookup", "true"}};
}

}  // namespace

std::string oneOnEachLine(const Flags& flags) {
  std::string text;
  for (const auto& [name, value] : flags) text += fmt::format("--{}={}\n", name, value);
  return text;
}

Url ownApiServer(const Config& config) {
  return config.apiServers.empty() ? Url{.authority = {"127.0.0.1", kOwnApiServerPort}}
                                   : config.apiServers.front();
}

Result<Flags> newApiServerFlags(const Config& config) {
  HostPort own = ownApiServer(config).authority;
  if (own.host == "localhost") own.host = "127.0.0.1";
  if (!own.ip()) {
    return fail(Fault::Invalid,
                "the first --apiserver-url is where this machine's API server listens, so it "
                "needs an IP address");
  }
  TRY_ASSIGN(const std::string services,
             rangesForKubernetes(config.policy.serviceRanges, "--service-cidr"));
  const Layout layout(config.dataDir);
  Flags flags{{"bind-address", own.host},
              {"secure-port", std::to_string(own.port)},
              {"service-cluster-ip-range", services},
              {"authorization-mode", "Node,RBAC"},
              {"enable-admission-plugins", "NodeRestriction"},
              {"allow-privileged", "true"},
              {"kubelet-certificate-authority", absolutePath(config.kubeletCaFile)},
              {"service-account-issuer", std::string(kTokenIssuer)},
              // It would otherwise name the API server's own port, which no pod reaches.
              {"service-account-jwks-uri", fmt::format("{}/openid/v1/jwks", kTokenIssuer)},
              {"service-account-key-file", layout.tls("service.key")},
              {"service-account-signing-key-file", layout.tls("service.key")}};
  if (config.advertiseAddress)
    flags.emplace_back("advertise-address", config.advertiseAddress->text());
  std::ranges::move(etcdFlags(config.etcd), std::back_inserter(flags));
  return flags;
}

Result<Flags> controllerManagerFlags(const Config& config, NodeMasks masks) {
  const Layout layout(config.dataDir);
  Flags flags = flagsOfApiClient(layout, "controller");
  flags.insert(flags.end(), {{"use-service-account-credentials", "true"},
                             {"service-account-private-key-file", layout.tls("service.key")},
                             {"root-ca-file", layout.tls("server-ca.crt")}});
  const routing::Policy& policy = config.policy;
  if (policy.podRanges.empty()) return flags;  // Another network gives out pods' addresses.

  TRY_ASSIGN(const std::string pods, rangesForKubernetes(policy.podRanges, "--cluster-cidr"));
  TRY_ASSIGN(const std::string services,
             rangesForKubernetes(policy.serviceRanges, "--service-cidr"));
  flags.insert(flags.end(), {{"allocate-node-cidrs", "true"},
                             {"cluster-cidr", pods},
                             {"service-cluster-ip-range", services}});
  for (const Cidr& range : policy.podRanges) {
    const bool isV4 = range.network().isV4();
    TRY_ASSIGN(const int mask, nodeMaskIn(range, isV4 ? masks.ipv4 : masks.ipv6));
    flags.emplace_back(isV4 ? "node-cidr-mask-size-ipv4" : "node-cidr-mask-size-ipv6",
                       std::to_string(mask));
  }
  return flags;
}

Flags schedulerFlags(const Config& config) {
  return flagsOfApiClient(Layout(config.dataDir), "scheduler");
}

}  // namespace postern::server
