#pragma once

#include "auth/client_trust.h"
#include "gateway/upstream/api_server.h"
#include "pki/authority.h"
#include "server/config.h"
#include "server/data_dir.h"
#include "server/reloadable.h"

// The certificates, CAs and tokens that a server reads from files, and reads again as they change.
namespace postern::server {

// Postern's own certificate, and the user's for the names that it holds.
Reloadable<tls::Context>::Loader servingLoader(const Config& config, pki::Authority serverCa,
                                               pki::Subject own);

// Each bundle reloads by itself, so that a broken one cannot keep a CA in another.
struct ClientCas {
  // `own` is what the data directory's bundle holds, or is about to.
  static Result<ClientCas> load(const Config& config, pki::Chain own);

  [[nodiscard]] auth::ClientTrust trust() const;

  std::vector<Reloadable<pki::Chain>> bundles;  // The front proxies' is last, if they have names.
  std::vector<std::string> frontProxyNames;
};

// The kubeconfig's credentials, and Postern's own as a front proxy and for kubelets.
Reloadable<gateway::UpstreamAccess>::Loader upstreamLoader(const Config& config,
                                                           const DataDir& data);

}  // namespace postern::server
