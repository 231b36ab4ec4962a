#include "server/credential_manager.h"

#include "auth/credentials/token.h"
#include "server/secret_files.h"

namespace postern::server {
namespace {

struct Installed {
  rotation::Secrets secrets;
  std::optional<Credentials> credentials;  // If the CAs have changed.
};

std::string textOf(const rotation::Authorities& all) {
  std::string text;
  for (const pki::Authority* one : {&all.server, &all.client, &all.frontProxy}) {
    text += one->bundlePem() + pki::toPem(one->bridges());
  }
  return text;
}

Result<rotation::Secrets> readLocked(const Config& config) {
  const Layout layout(config.dataDir);
  TRY_ASSIGN(const Descriptor lock, lockFolder(layout.tlsFolder(), /*wait=*/true));
  TRY(finishInstalling(layout, config.certificateLifetime));
  return readSecrets(layout);
}

Result<Installed> loadInstalled(const Config& config, const Credentials::Names& names,
                                const std::string& authoritiesInUse) {
  const Layout layout(config.dataDir);
  // CAs from --pki-dir stay as they are.
  TRY_ASSIGN(rotation::Secrets stored, readSecrets(layout));
  TRY_ASSIGN(const rotation::Authorities authorities, stored.authorities());
  if (textOf(authorities) == authoritiesInUse) return Installed{std::move(stored)};

  TRY_ASSIGN(Credentials credentials, Credentials::load(config, names, authorities));
  if (const auto administrator = pki::Credential::load(layout.tls("client-admin"))) {
    TRY(credentials.leaves.writeAdminKubeconfig(*administrator));
  }
  return Installed{std::move(stored), std::move(credentials)};
}

Result<Installed> installLocked(const Config& config, const Credentials::Names& names,
                                const std::string& authoritiesInUse, const rotation::Secrets& next,
                                rotation::SecretReplicator::Source source) {
  const Layout layout(config.dataDir);
  TRY_ASSIGN(const Descriptor lock, lockFolder(layout.tlsFolder(), /*wait=*/true));
  // New CAs reload every credential, so a file that is broken now must stop the change now.
  const auto authorities = next.authorities();
  if (authorities && !next.state.isBorrowed && textOf(*authorities) != authoritiesInUse) {
    const auto usable = Credentials::load(config, names, *authorities);
    if (!usable) return nothingChanged(usable.error());
  }
  TRY(installSecrets(layout, next, source, config.certificateLifetime, names.ownUrl));
  auto installed = loadInstalled(config, names, authoritiesInUse);
  if (!installed) return storedAllTheSame(installed.error());
  return installed;
}

}  // namespace

CredentialManager::CredentialManager(const Config& config, Credentials credentials,
                                     rotation::Secrets secrets)
    : config_(config),
      credentials_(std::move(credentials)),
      secrets_(std::move(secrets)),
      issuer_(makeIssuer()) {}

join::Issuer CredentialManager::makeIssuer() const {
  return {authorities().server, authorities().client, config_.certificateLifetime, config_.program,
          std::string(auth::kIssuedUnderPrefix) + auth::digestOfToken(secrets_.passwords.agent)};
}

std::string CredentialManager::pin() const {
  return auth::PinnedBundle::of(authorities().server.bundlePem()).value().pin;
}

std::vector<std::string> CredentialManager::leaseKeys() const {
  std::vector<std::string> keys;

  const auto& caTransition = secrets_.state.caTransition;
  if (caTransition && !caTransition->oldLeaseKey.empty()) keys.push_back(caTransition->oldLeaseKey);
  keys.push_back(rotation::leaseKeyOf(authorities().client));
  return keys;
}

void CredentialManager::start(Observer observer) {
  observer_ = std::move(observer);
  follow();
}

void CredentialManager::follow() {
  following_.spawnEssential("renews certificates", renewLeaves());
  following_.spawnEssential("reloads credentials",
                            credentials_.contexts.follow(disk_, observer_.contexts));
  for (auto& bundle : credentials_.clientCas) {
    following_.spawnEssential("reloads credentials",
                              bundle.follow(disk_, [this](const pki::Chain& /*changed*/) {
                                observer_.trust(credentials_.trust());
                              }));
  }
  if (credentials_.upstream)
    following_.spawnEssential("reloads credentials",
                              credentials_.upstream->follow(disk_, observer_.access));
}

rotation::SecretReplicator::LocalCopy CredentialManager::localCopy() {
  return {[this] { return disk_.run(std::bind_front(readLocked, config_)); },
          std::bind_front(&CredentialManager::install, this)};
}

Task<Result<>> CredentialManager::install(rotation::Secrets secrets,
                                          rotation::SecretReplicator::Source source) {
  CO_TRY_ASSIGN(Installed installed, co_await disk_.run(std::bind_front(
                                         installLocked, config_, credentials_.names,
                                         textOf(authorities()), std::move(secrets), source)));
  secrets_ = std::move(installed.secrets);
  if (installed.credentials) {
    // Or a reload that is under way would bring the old CAs back.
    following_.cancelAll();
    credentials_.replaceWith(*std::move(installed.credentials));
    follow();
    observer_.trust(credentials_.trust());
    observer_.contexts(credentials_.contexts.value());
    if (credentials_.upstream) observer_.access(credentials_.upstream->value());
  }
  issuer_.set(makeIssuer());
  observer_.secrets();
  co_return {};
}

Task<> CredentialManager::renewLeaves() {
  // Often, since a clock may be set, and others may write these files with a shorter lifetime.
  const Duration interval = std::min<Duration>(config_.certificateLifetime / 30, 1min);
  for (;; co_await sleepFor(interval)) {
    auto renew = [leaves = credentials_.leaves]() -> Result<pki::Expiries> {
      return leaves.renew();
    };
    if (auto ends = co_await disk_.run(std::move(renew))) storedExpiries_ = *std::move(ends);
  }
}

pki::Expiries CredentialManager::expiries() const {
  pki::Expiries all = storedExpiries_;
  all.merge(pki::Expiries(credentials_.contexts.expiries()));
  if (credentials_.upstream) all.merge(pki::Expiries(credentials_.upstream->expiries()));
  return all;
}

}  // namespace postern::server
