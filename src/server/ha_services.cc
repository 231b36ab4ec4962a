#include "server/ha_services.h"

#include <algorithm>
#include <iterator>
#include <string>

#include "base/last_failure.h"
#include "base/log.h"
#include "ha/peers/routes.h"
#include "ha/rotation/routes.h"
#include "server/layout.h"
#include "server/peer_cuts.h"

namespace postern::server {
namespace {

std::vector<std::string> hostsIn(const pki::Subject& subject) {
  std::vector<std::string> hosts = textsOf(subject.addresses);
  hosts.insert(hosts.end(), subject.dnsNames.begin(), subject.dnsNames.end());
  return hosts;
}

}  // namespace

HaServices::HaServices(const Parts& parts)
    : parts_(parts),
      mesh_(parts.network, parts.dispatcher, parts.api,
            {.address = parts.startup.peerAddress,
             .advertised = parts.startup.advertised,
             .generation = parts.credentials.secrets().state.generation,
             .tokensDigest = rotation::digestOfTokens(parts.credentials.secrets().passwords),
             .started = systemNow().time_since_epoch() / 1ms},
            hostsIn(parts.credentials.credentials().names.serving)),
      advertiser_(mesh_, parts.dispatcher.directory(), parts.config.program),
      replicator_(parts.credentials.secrets(), parts.credentials.localCopy(), mesh_, parts.api,
                  /*mayBeStale=*/parts.startup.datastore == Datastore::Cluster),
      caRotation_(replicator_, parts.records, parts.dispatcher.table()) {
  if (parts.api != nullptr) {
    encryption_ =
        std::make_unique<rotation::Encryption>(replicator_, *parts.api, parts.pool->senders(),
                                               Layout(parts.config.dataDir).encryptionConfig());
  }
  // In that mode no server carries a dial, and so none can know of a cut.
  if (parts.dispatcher.policy().mode != tunnel::EgressMode::Disabled)
    parts.startup.gateway.egressDials->usePeers(askPeersForCuts(mesh_, parts.dispatcher.loop()));
}

Task<> HaServices::meetOthers() {
  co_await mesh_.start();
  // Or it would take tokens and certificates that the cluster has replaced.
  for (LastFailure failure;; co_await sleepFor(1s)) {
    const Result<> caught = co_await replicator_.catchUp();
    if (caught) co_return;
    if (failure.isNew(caught))
      log::error("not ready, as this server's secrets are out of date: {}", failure.cause());
  }
}

void HaServices::announceReady() {
  mesh_.editOwn([](peers::ServerState& own) { own.isReady = true; });
  if (parts_.api != nullptr && parts_.startup.advertised) {
    background_.spawnEssential("keeps the kubernetes Service's endpoints",
                               advertiser_.keepServiceEndpoints(*parts_.api));
  }
  if (encryption_) background_.spawnEssential("re-encrypts Secrets", encryption_->work());
  background_.spawnEssential("follows the servers' secrets", replicator_.follow());
  background_.spawnEssential("ends a rotation of CAs", caRotation_.finishInTime());
}

std::vector<auth::Route> HaServices::routes() {
  auto all = rotation::routes(
      {replicator_, caRotation_, encryption_.get(), parts_.dispatcher, parts_.config.program});
  std::ranges::move(peers::routes(mesh_, parts_.dispatcher), std::back_inserter(all));
  all.push_back(cutsRoute(*parts_.startup.gateway.egressDials));
  return all;
}

}  // namespace postern::server
