#include "server/renewal.h"

#include "base/file.h"
#include "base/log.h"
#include "kube/kubeconfig.h"

namespace postern::server {
namespace {

struct StoredLeaf {
  std::string_view name;
  pki::Authority StoredLeaves::* issuer = &StoredLeaves::clientCa;
  pki::Usage usage = pki::Usage::Client;
};

constexpr std::string_view kAdministrator = "client-admin";
constexpr std::array kStoredLeaves{
    StoredLeaf{kAdministrator},
    StoredLeaf{"client-supervisor"},
    StoredLeaf{"client-controller"},
    StoredLeaf{"client-scheduler"},
    StoredLeaf{"client-kube-apiserver"},
    StoredLeaf{"client-auth-proxy", &StoredLeaves::frontProxyCa},
    StoredLeaf{"serving-kube-apiserver", &StoredLeaves::serverCa, pki::Usage::Server}};

Result<> renewIfDue(const StoredLeaves& leaves, const StoredLeaf& leaf) {
  const std::string stem = leaves.layout.tls(leaf.name);
  const pki::Authority& issuer = leaves.*leaf.issuer;
  TRY_ASSIGN(pki::Credential held, pki::Credential::load(stem));
  if (!issuer.shouldRenew(held.chain.front())) return {};

  // Kubernetes' clients may take five minutes to read a new one.
  const Duration lifetime =
      std::max<Duration>(leaves.lifetime, leaf.name == kAdministrator ? 0h : 1h);
  held.chain = issuer.issue(held.chain.front().subject(), leaf.usage, held.key, lifetime);
  // The copy comes first, so that a failure leaves the certificate due.
  if (leaf.name == kAdministrator) {
    TRY(writeFile(leaves.layout.kubeconfig("admin"),
                  kube::kubeconfigHolding(leaves.ownUrl, leaves.serverCa.bundle(), held)));
  }
  TRY(writeFile(stem + ".crt", pki::toPem(held.chain)));
  log::info("renewed {}.crt", stem);
  return {};
}

}  // namespace

pki::Expiries StoredLeaves::renew() const {
  pki::Expiries expiries{{"server-ca", serverCa.bundle().front().notAfter()},
                         {"client-ca", clientCa.bundle().front().notAfter()},
                         {"request-header-ca", frontProxyCa.bundle().front().notAfter()}};
  const auto lock = lockFolder(layout.tlsFolder());  // Against `apiserver-flags`.
  if (!lock) log::warning("certificates are not renewed this time: {}", lock.error().message);
  for (const StoredLeaf& leaf : kStoredLeaves) {
    const std::string file = layout.tls(leaf.name) + ".crt";
    if (!pathExists(file)) continue;
    const Result<> renewed = lock ? renewIfDue(*this, leaf) : Result<>();
    if (!renewed) log::warning("cannot renew {}: {}", file, renewed.error().message);
    const auto present = pki::loadChain(file);
    if (present) expiries[std::string(leaf.name)] = present->front().notAfter();
  }
  return expiries;
}

}  // namespace postern::server
