#include "agent/agent.h"

#include "agent/session.h"
#include "base/log.h"
#include "base/service_manager.h"
#include "nodes/join/protocol.h"

namespace postern::agent {
namespace {

// A tunnel that lasted this long was sound, so the next attempt comes soon.
constexpr Duration kSoundTunnel = 10s;
// Where another server may be waiting, a loss says less about the next attempt.
constexpr Duration kSoundTunnelOfSeveral = 2s;
constexpr Duration kTimeToClose = 2s;

// Asks until the answer is something other than to wait. That may take days, so it is logged once.
Task<Result<>> establishPatiently(Commons& commons, std::optional<Error> refusal) {
  Backoff backoff(500ms, 5s);
  for (std::string logged;; co_await sleepFor(backoff.next())) {
    const Result<> established = co_await commons.membership->establish(refusal);
    if (established || !join::isWaiting(established.error()) || commons.isStopping)
      co_return established;
    const std::string& cause = established.error().message;
    if (std::exchange(logged, cause) == cause) continue;
    log::warning("{}", cause);
    notifyReady(cause);
  }
}

Task<Result<>> stayConnected(Commons& commons) {
  const Config& config = commons.config;
  CO_TRY_ASSIGN(commons.membership,
                config.kubeconfig.empty()
                    ? membershipByToken(commons.network, config, commons.servers)
                    : membershipByKubelet(commons.network, config, commons.servers));
  // A first join is waited for, but no longer than its first answer: a boot must not hang on it.
  if (commons.membership->isMember()) notifyReady("connecting");
  Backoff backoff(500ms, 15s);
  for (std::optional<Error> refusal; !commons.isStopping;) {
    std::string trouble;
    commons.blackHoles.check(commons.servers.current());
    if (const auto established = co_await establishPatiently(commons, refusal); established) {
      notifyReady("connecting");
      const auto& hole = commons.blackHoles.found();
      commons.inspections.noteBlackHole(hole ? hole->describe() : "");
      Session session(commons);
      trouble =
          "no tunnel: " + (co_await race(session.run(), commons.blackHoles.untilFound())).message;
      refusal = session.refusal();
      const Duration sound = commons.servers.areSeveral() ? kSoundTunnelOfSeveral : kSoundTunnel;
      if (session.hasLasted(sound)) backoff.reset();
      if (session.hasLasted(0s)) commons.servers.dropLocalConnections();
    } else if (!commons.membership->isMember() && isFinal(established.error())) {
      co_return established.error().within("cannot join");
    } else {
      trouble = "cannot join: " + established.error().message;
      commons.servers.moveOn();
    }
    if (commons.isStopping) break;
    const Duration pause = backoff.next();
    log::warning("{}; trying again in {}", trouble, formatDuration(pause));
    notifyReady(trouble);
    co_await sleepFor(pause);
  }
  co_return {};
}

// The next agent can start at once, and the server prefers its newer tunnel.
Task<> handOver(Commons& commons) {
  commons.isStopping = true;
  commons.servers.closeLocalPort();
  if (commons.membership) co_await commons.membership->releaseFiles();
  log::info("stopping");
  co_await race(commons.curfew.untilNone(), sleepFor(commons.config.drainTimeout));
  co_await commons.curfew.cutWhenQuiet();
  commons.closing.open();
  co_await race(commons.tunnels.untilNone(), sleepFor(kTimeToClose));
}

Task<Result<>> stopWhenTold(Commons& commons) {
  co_await untilInterrupted();
  co_await race(untilInterrupted(), handOver(commons));
  co_return {};
}

}  // namespace

bool isFinal(const Error& error) {
  return error.fault == Fault::Invalid || error.fault == Fault::Unauthenticated ||
         error.fault == Fault::Forbidden || error.fault == Fault::NotFound ||
         error.fault == Fault::Conflict;
}

Task<Result<>> run(Config config) {
  Commons commons{std::move(config)};
  co_return co_await race(stopWhenTold(commons), stayConnected(commons));
}

}  // namespace postern::agent
