#include "server/joining.h"

#include <filesystem>

#include "base/log.h"
#include "base/text.h"
#include "net/http/proxy.h"
#include "nodes/join/client/join_client.h"
#include "nodes/join/server/agent_config.h"
#include "server/data_dir.h"
#include "server/secret_files.h"
#include "server/startup.h"

namespace postern::server {
namespace {

constexpr Duration kTimeForFirstJoin = 30s;
constexpr Duration kTimeForLaterJoin = 5s;

struct Offer {
  json::Value settings;
  json::Value secrets;
};

Task<Result<Offer>> fetchOffer(const Config& config, Url server) {
  CO_TRY_ASSIGN(const auth::Token token, auth::Token::load(config.joinTokenFile));
  if (token.user != "server") {
    co_return fail(Fault::Invalid, "{} must hold the server token: copy a server's server/token",
                   config.joinTokenFile);
  }
  Network network;
  CO_TRY_ASSIGN(const auto proxy, http::proxyFromEnvironment(server.authority));
  CO_TRY_ASSIGN(const pki::Chain authorities,
                co_await join::fetchPinnedAuthorities(network, server, proxy, token.pin));
  CO_TRY_ASSIGN(const tls::Context verified, tls::Context::forClient(pki::Trust(authorities)));
  http::Client client(network, {server, verified, "", proxy});
  kube::Api api([&](http::Request request) {
    request.headers.add("authorization", token.authorization());
    return client.send(std::move(request));
  });
  Offer offer;
  CO_TRY_ASSIGN(offer.secrets, co_await api.get("/v1-" + config.program + "/server-bootstrap"));
  CO_TRY_ASSIGN(offer.settings, co_await api.get("/v1-" + config.program + "/config"));
  co_return offer;
}

// By the names that the user gives them. What is off reads as what is not set.
std::vector<std::pair<std::string, std::string>> settingsThatMustAgree(const json::Value& config) {
  const auto ranges = [&](const char* key) {
    return joinWith(textsOf(join::rangesUnder(config, key)), ",");
  };
  std::vector<std::pair<std::string, std::string>> all{
      {"--cluster-cidr", ranges("ClusterIPRange")},
      {"--service-cidr", ranges("ServiceIPRange")},
      {"--cluster-domain", json::text(config, "/ClusterDomain")},
      {"--egress-selector-mode", json::text(config, "/EgressSelectorMode")}};
  for (const std::string key : {"ClusterDNS", "ClusterDNSs", "FlannelBackend", "FlannelIPv6Masq",
                                "FlannelExternalIP", "DisableCCM", "DisableHelmController",
                                "DisableKubeProxy", "DisableNPC", "DisableServiceLB"}) {
    const json::Value& value = json::at(config, "/" + key);
    const bool isOff = value.is_null() || value == json::Value(false);
    all.emplace_back(key + " in --agent-config", isOff ? "off" : json::serialize(value));
  }
  return all;
}

Result<> checkSettings(const Config& config, const json::Value& theirs) {
  TRY_ASSIGN(const json::Value ours, agentConfigOf(config, {}));
  const auto here = settingsThatMustAgree(ours);
  const auto there = settingsThatMustAgree(theirs);
  const auto [own, other] = std::ranges::mismatch(here, there);
  if (own == here.end()) return {};
  return fail(Fault::Conflict, "{} is {} here, but {} there", own->first, own->second,
              printable(other->second, 200));
}

// Before 1.34, an API server counts as having this file if it loaded one after this was written. A
// first copy replaces nothing, so an API server that was already running is not behind it.
void backdateEncryptionFile(const Layout& layout) {
  std::error_code absent;
  std::filesystem::last_write_time(layout.encryptionConfig(),
                                   std::chrono::file_clock::from_sys(WallTime()), absent);
}

Result<> takeSecrets(const Config& config, const rotation::Secrets& secrets) {
  const Layout layout(config.dataDir);
  const auto source = rotation::SecretReplicator::Source::AnotherServer;
  if (config.pkiDir.empty() && !pathExists(layout.tls("client-ca.crt"))) {
    TRY(readState(layout));
    TRY(checkWritable(layout.root()));
    TRY(makeFolders(layout.tlsFolder()));
    TRY_ASSIGN(const Descriptor lock, lockFolder(layout.tlsFolder(), /*wait=*/true));
    const bool hadEncryptionFile = pathExists(layout.encryptionConfig());
    TRY(installSecrets(layout, secrets, source, config.certificateLifetime));
    if (!hadEncryptionFile) backdateEncryptionFile(layout);
    return {};
  }
  TRY_ASSIGN(DataDir data, DataDir::open(config));
  if (data.state().cluster != secrets.state.cluster) {
    return fail(Fault::Conflict, "{} belongs to another cluster",
                config.pkiDir.empty() ? layout.root() : config.pkiDir);
  }
  if (data.state().generation > secrets.state.generation) return {};
  TRY(data.commit());
  return installSecrets(layout, secrets, source, config.certificateLifetime);
}

Task<Result<>> joinAt(const Config& config, Url server) {
  const bool isMember = pathExists(Layout(config.dataDir).serverToken());
  const auto offer = co_await withTimeout(isMember ? kTimeForLaterJoin : kTimeForFirstJoin,
                                          "asking it", fetchOffer(config, server));
  if (!offer && isMember) {
    log::warning("going on without --server {}: {}", server.text(), offer.error().message);
    co_return {};
  }
  CO_TRY(offer);
  CO_TRY(checkSettings(config, offer->settings));
  CO_TRY_ASSIGN(const auto secrets, rotation::Secrets::decode(offer->secrets));
  co_return takeSecrets(config, secrets);
}

}  // namespace

Task<Result<>> joinCluster(const Config& config) {
  if (!config.joinUrl) co_return {};
  const Url server = *config.joinUrl;
  const Result<> joined = co_await joinAt(config, server);
  if (!joined) co_return joined.error().within("cannot join {}", server.text());
  co_return {};
}

}  // namespace postern::server
