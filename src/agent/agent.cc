#include "agent/agent.h"

#include "agent/session.h"
#include "base/log.h"

namespace postern::agent {
namespace {

// A tunnel that lasted this long was sound, so the next attempt comes soon.
constexpr Duration kSoundTunnel = 10s;

}  // namespace

bool isFinal(const Error& error) {
  return error.fault == Fault::Invalid || error.fault == Fault::Unauthenticated ||
         error.fault == Fault::Forbidden || error.fault == Fault::NotFound ||
         error.fault == Fault::Conflict;
}

Task<Result<>> run(Config config) {
  Network network;
  CO_TRY_ASSIGN(const auto membership, config.kubeconfig.empty()
                                           ? membershipByToken(network, config)
                                           : membershipByKubelet(network, config));
  Backoff backoff(500ms, 15s);
  bool marked = config.marks.empty();
  for (bool refused = false;;) {
    const auto start = Clock::now();
    std::string trouble;
    if (const auto established = co_await membership->establish(refused); established) {
      Session session(network, config, *membership, marked);
      trouble = "no tunnel: " + (co_await session.run()).message;
      refused = session.wasRefused();
      if (Clock::now() - start > kSoundTunnel) backoff.reset();
    } else if (!membership->isMember() && isFinal(established.error())) {
      co_return established.error().within("cannot join");
    } else {
      trouble = "cannot join: " + established.error().message;
    }
    const Duration pause = backoff.next();
    log::warning("{}; trying again in {}", trouble, formatDuration(pause));
    co_await sleepFor(pause);
  }
}

}  // namespace postern::agent
