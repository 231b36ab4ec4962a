#include "server/join_services.h"

#include <optional>
#include <utility>

#include "nodes/join/server/routes.h"
#include "nodes/join/server/rules.h"
#include "server/layout.h"
#include "store/deferral.h"

namespace postern::server {

JoinServices::JoinServices(const Config& config, Startup& startup, CredentialManager& credentials,
                           routing::DialDispatcher& dispatcher, kube::Api* api, Hooks hooks)
    : config_(config),
      credentials_(credentials),
      dispatcher_(dispatcher),
      hooks_(std::move(hooks)),
      passwords_(config.nodePasswordFiles, /*hasSecrets=*/api != nullptr),
      records_(api != nullptr ? recordsInCluster(*api) : std::move(startup.localRecords),
               std::bind_front(&JoinServices::noteRecord, this)),
      onDisk_(api != nullptr ? std::make_unique<store::Records>(std::move(startup.localRecords))
                             : nullptr),
      clock_(api),
      tokens_(api != nullptr ? store::openTokenSecrets(*api, config.program)
                             : std::move(startup.localTokens),
              passwords_, dispatcher.policy(), credentials.pin(), clock_),
      nodes_({records_, dispatcher.table(), passwords_, tokens_, clock_, credentials.issuer(),
              config.admission, config.claimLifetime, api, onDisk_.get(),
              std::bind_front(&JoinServices::noteAgentStart, this)},
             dispatcher.registry(), hooks_.hasNewestSecrets),
      staticFiles_(Layout(config.dataDir).staticFolder()) {}

std::unique_ptr<store::NodeBackend> JoinServices::recordsInCluster(kube::Api& api) {
  return store::openSecretsOrLeases(
      api, config_.program,
      {std::bind_front(&CredentialManager::leaseKeys, &credentials_),
       std::bind_front(&join::Passwords::haveSamePassword, &passwords_)});
}

Task<> JoinServices::loadClaimsOnDisk() {
  if (onDisk_) co_await onDisk_->load();
}

Task<> JoinServices::loadRecords() {
  co_await clock_.compare();
  background_.spawnEssential("checks the clock", clock_.follow());
  co_await records_.load();
}

Task<> JoinServices::loadTokens() {
  co_await tokens_.load();
  background_.spawnEssential("deletes expired tokens", tokens_.deleteExpired());
}

Task<> JoinServices::run() {
  background_.spawnEssential("forgets machines that no longer wait", nodes_.room.sweep());
  co_await nodes_.reconciler.run();
}

void JoinServices::useSecrets() {
  const auth::JoinPasswords& passwords = credentials_.secrets().passwords;
  tokens_.usePin(credentials_.pin());
  tokens_.usePasswords(passwords);
  temporaryToken_.keepFresh(TemporaryToken::pathIn(Layout(config_.dataDir).root()),
                            {credentials_.pin(), "node", passwords.agent});
}

std::vector<auth::Route> JoinServices::routes(const join::StockAgentSettings& stockAgentSettings,
                                              const Published<join::Servers>& servers) {
  return join::routes(nodes_, dispatcher_, stockAgentSettings, servers, staticFiles_);
}

void JoinServices::addExpiry(pki::Expiries& all) const {
  if (!expiries_.empty()) all["nodes"] = *expiries_.begin();
}

void JoinServices::noteRecord(const std::string& name, const store::SharedRecord& record) {
  const auto expiryOf = [](const store::SharedRecord& one) {
    return one ? one->firstExpiry() : std::nullopt;
  };
  if (const auto end = expiryOf(dispatcher_.table().recordOf(name)))
    expiries_.erase(expiries_.find(*end));
  if (const auto end = expiryOf(join::unlessVacant(record))) expiries_.insert(*end);
  {
    const auto directory = dispatcher_.sharedDirectory().write();
    directory->table.setRecord(name, join::unlessVacant(record));
    if (!join::unlessVacant(record)) directory->agents.forget(name);
    if (directory->table.isRevoked(name))
      directory->hangUpUnkeyed(name, join::revokedError(name).message);
  }
  dispatcher_.resumer().noteChange(name);
  if (!join::unlessVacant(record)) dispatcher_.resumer().forget(name);
  nodes_.gate.noteRecord(name, record.get());
  nodes_.reconciler.onRecord(name);
  hooks_.onRecord(name, record);
}

void JoinServices::noteAgentStart(const std::string& name) {
  dispatcher_.sharedDirectory().write()->table.noteAgentStart(name);
}

}  // namespace postern::server
