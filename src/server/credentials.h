#pragma once

#include "auth/client_trust.h"
#include "gateway/upstream/api_server.h"
#include "server/config.h"
#include "server/reloadable.h"

// The certificates, CAs and tokens that a server reads from files, and reads again as they change.
namespace postern::server {

// Postern's own certificate, and the user's for the names that it holds.
Reloadable<tls::Context>::Loader servingLoader(const Config& config, pki::Credential own);

// Each bundle reloads by itself, so that a broken one cannot keep a CA in another.
struct ClientCas {
  // `own` is what the data directory's bundle holds, or is about to.
  static Result<ClientCas> load(const Config& config, pki::Chain own);

  [[nodiscard]] auth::ClientTrust trust() const;

  std::vector<Reloadable<pki::Chain>> bundles;  // The front proxies' is last, if they have names.
  std::vector<std::string> frontProxyNames;
};

Reloadable<gateway::UpstreamAccess>::Loader upstreamLoader(const Config& config,
                                                           pki::Credential frontProxy);

}  // namespace postern::server
