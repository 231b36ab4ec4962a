#include "server/renewal.h"

#include "base/log.h"
#include "kube/kubeconfig.h"

namespace postern::server {
namespace {

using rotation::Authorities;

struct StoredLeaf {
  std::string_view name;
  std::string_view issuerName = "client-ca";
  pki::Authority Authorities::* issuer = &Authorities::client;
  pki::Usage usage = pki::Usage::Client;
};

constexpr std::string_view kAdministrator = "client-admin";
constexpr std::array kStoredLeaves{
    StoredLeaf{kAdministrator},
    StoredLeaf{"client-supervisor"},
    StoredLeaf{"client-controller"},
    StoredLeaf{"client-scheduler"},
    StoredLeaf{"client-kube-apiserver"},
    StoredLeaf{"client-auth-proxy", "request-header-ca", &Authorities::frontProxy},
    StoredLeaf{"serving-kube-apiserver", "server-ca", &Authorities::server, pki::Usage::Server}};

pki::Credential certifyAgain(const StoredLeaves& leaves, const StoredLeaf& leaf,
                             const pki::Certificate& present, const pki::Key& key) {
  // Kubernetes' clients may take five minutes to read a new one.
  const Duration lifetime =
      std::max<Duration>(leaves.lifetime, leaf.name == kAdministrator ? 0h : 1h);
  return {(leaves.authorities.*leaf.issuer).issue(present.subject(), leaf.usage, key, lifetime),
          key};
}

std::string adminKubeconfigOf(const StoredLeaves& leaves, const pki::Credential& administrator) {
  return kube::kubeconfigHolding(leaves.ownUrl, leaves.authorities.server.bundle(), administrator);
}

Result<> renewIfDue(const StoredLeaves& leaves, const StoredLeaf& leaf) {
  const std::string stem = leaves.layout.tls(leaf.name);
  TRY_ASSIGN(const pki::Credential held, pki::Credential::load(stem));
  if (!(leaves.authorities.*leaf.issuer).shouldRenew(held.chain.front())) return {};

  const pki::Credential renewed = certifyAgain(leaves, leaf, held.chain.front(), held.key);
  // The copy comes first, so that a failure leaves the certificate due.
  if (leaf.name == kAdministrator) TRY(leaves.writeAdminKubeconfig(renewed));
  TRY(writeFile(stem + ".crt", pki::toPem(renewed.chain)));
  log::info("renewed {}.crt", stem);
  return {};
}

}  // namespace

pki::Expiries StoredLeaves::renew() const {
  pki::Expiries expiries{{"server-ca", authorities.server.bundle().front().notAfter()},
                         {"client-ca", authorities.client.bundle().front().notAfter()},
                         {"request-header-ca", authorities.frontProxy.bundle().front().notAfter()}};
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

Result<> StoredLeaves::moveToNewSigners(FileBatch& files) const {
  Result<pki::Credential> administrator = pki::Credential::load(layout.tls(kAdministrator));
  for (const StoredLeaf& leaf : kStoredLeaves) {
    const std::string stem = layout.tls(leaf.name);
    const auto held = pki::loadChain(stem + ".crt");
    const auto old = pki::loadChain(layout.tls(leaf.issuerName) + ".crt");
    if (!held || !old || !held->front().isSignedBy(old->front()) ||
        held->front().isSignedBy((authorities.*leaf.issuer).bundle().front())) {
      continue;
    }
    // The key is written first, so a pair that a crash has split is made again.
    const pki::Credential moved = certifyAgain(*this, leaf, held->front(), pki::Key::generate());
    TRY(files.add(stem + ".key", moved.key.privatePem()));
    TRY(files.add(stem + ".crt", pki::toPem(moved.chain)));
    if (leaf.name == kAdministrator) administrator = moved;
  }
  if (!administrator || ownUrl.authority.host.empty()) return {};
  return files.add(layout.kubeconfig("admin"), adminKubeconfigOf(*this, *administrator));
}

Result<> StoredLeaves::writeAdminKubeconfig(const pki::Credential& administrator) const {
  return writeFile(layout.kubeconfig("admin"), adminKubeconfigOf(*this, administrator));
}

}  // namespace postern::server
