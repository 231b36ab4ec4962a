#include "agent/agent.h"

#include "agent/api_cache.h"
#include "agent/session.h"
#include "async/heap_trimming.h"
#include "base/last_failure.h"
#include "base/log.h"
#include "base/service_manager.h"
#include "nodes/join/protocol.h"

namespace postern::agent {
namespace {

constexpr Duration kTimeToClose = 2s;

// Asks until the answer is something other than to wait. That may take days, so it is logged once.
Task<Result<>> establishPatiently(SharedState& shared, std::optional<Error> refusal) {
  Backoff backoff(500ms, 5s);
  for (LastFailure failure;; co_await sleepFor(backoff.next())) {
    const Result<> established = co_await shared.membership->establish(refusal);
    if (shared.localApi && shared.membership->isDismissed()) co_await shared.localApi->wipe();
    if (established || !join::isWaiting(established.error()) || shared.uplink.isStopping)
      co_return established;
    if (!failure.isNew(established)) continue;
    log::warning("{}", failure.cause());
    notifyReady(failure.cause());
  }
}

void noteLoss(SharedState& shared) {
  shared.servers.resetLocalConnections(Clock::now());
  const size_t waiting = shared.uplink.streams.openCount();
  if (waiting > 0) log::info("streams that wait for the next tunnel: {}", waiting);
}

Task<Result<>> stayConnected(SharedState& shared) {
  const Config& config = shared.config;
  CO_TRY_ASSIGN(shared.membership,
                config.kubeconfig.empty()
                    ? membershipByToken(shared.network, config, shared.servers)
                    : membershipByKubelet(shared.network, config, shared.servers));
  CO_TRY(openApiCache(shared));
  // A first join is waited for, but no longer than its first answer: a boot must not hang on it.
  if (shared.membership->isMember()) notifyReady("connecting");
  Uplink& uplink = shared.uplink;
  uplink.route.start();
  shared.podNetwork.start(shared.membership->savedPodNetwork());
  for (std::optional<Error> refusal; !uplink.isStopping;) {
    std::string trouble;
    shared.blackHoles.check(shared.servers.current());
    if (const auto established = co_await establishPatiently(shared, refusal); established) {
      CO_TRY(openApiCache(shared));
      notifyReady("connecting");
      const auto& hole = shared.blackHoles.found();
      shared.inspections.noteBlackHole(hole ? hole->describe() : "");
      Session session(shared);
      const Error end = co_await race(session.run(), shared.blackHoles.untilFound());
      trouble = "no tunnel: " + end.message;
      if (end.cause == Cause::NodeDismissed && shared.localApi) co_await shared.localApi->wipe();
      refusal = session.refusal();
      if (session.hasConnected()) noteLoss(shared);
    } else if (!shared.membership->isMember() && isFinal(established.error())) {
      co_return established.error().within("cannot join");
    } else {
      trouble = "cannot join: " + established.error().message;
      shared.servers.moveOn();
    }
    if (uplink.isStopping) break;
    const Duration pause = uplink.nextPause();
    log::warning("{}; trying again in {}", trouble, formatDuration(pause));
    notifyReady(trouble);
    co_await untilNotified(uplink.changed, pause);
  }
  co_return {};
}

// The next agent can start at once, and the server prefers its newer tunnel.
Task<> handOver(SharedState& shared) {
  shared.uplink.stop();
  shared.servers.closeLocalPort();
  shared.podNetwork.handOver();
  if (shared.localApi) co_await shared.localApi->handOver();
  if (shared.membership) co_await shared.membership->releaseFiles();
  log::info("stopping");
  co_await race(shared.drainer.untilNone(), sleepFor(shared.config.drainTimeout));
  co_await shared.drainer.cutWhenQuiet();
}

Task<Result<>> stopWhenTold(SharedState& shared) {
  co_await untilInterrupted();
  co_await race(untilInterrupted(), handOver(shared));
  // Even after a second signal, or the servers would keep the streams as in an outage.
  co_await shared.uplink.streams.resetAll();
  shared.uplink.closing.open();
  co_await race(shared.uplink.tunnels.untilNone(), sleepFor(kTimeToClose));
  co_return {};
}

}  // namespace

bool isFinal(const Error& error) {
  return error.fault == Fault::Invalid || error.fault == Fault::Unauthenticated ||
         error.fault == Fault::Forbidden || error.fault == Fault::NotFound ||
         error.fault == Fault::Conflict;
}

Task<Result<>> run(Config config) {
  SharedState shared{std::move(config)};
  TaskSet trimming;
  trimming.spawn(keepHeapTrimmed());
  co_return co_await race(stopWhenTold(shared), stayConnected(shared));
}

}  // namespace postern::agent
