#include "gateway/filters/filters.h"

namespace postern::gateway::filters {
namespace {

// Liveness must not hang on a disk, and these routes give nothing away.
bool mustBeLogged(const audit::Log& log, const Exchange& exchange) {
  return log.strict &&
         (exchange.route->access != auth::Access::Anyone || exchange.route->checksOwnProof);
}

Answer refuseUnlogged() { return refuse({Fault::Unavailable, "the audit log cannot be written"}); }

Answer follow(const audit::Log& log, std::shared_ptr<audit::Trail> trail, Exchange& exchange,
              Next next) {
  using enum audit::Stage;
  const bool logged = trail->record(RequestReceived) && !trail->isLosingEvents();
  exchange.completion.then(
      [trail, kept = exchange.shared_from_this()](const CompletionHooks& completion) {
        trail->record(kept->panicked ? Panic : ResponseComplete, completion.status);
      });
  // Its events are still offered to the log, which thus finds out when it works again.
  if (!logged && mustBeLogged(log, exchange)) co_return co_await refuseUnlogged();
  trail->capture(exchange.request);
  http::Response response = co_await next(exchange);
  trail->capture(response);
  if (exchange.info.isLongRunning || response.switched) {
    trail->record(ResponseStarted, response.status);
  }
  co_return response;
}

}  // namespace

Answer audit(const audit::Log* log, Exchange& exchange, Next next) {
  exchange.reachedAudit = true;
  auto trail = log != nullptr ? audit::Trail::begin(*log, exchange) : nullptr;
  if (!trail) return next(exchange);
  if (exchange.caller.proof == auth::Caller::Proof::None && !log->takesUnauthenticated()) {
    return mustBeLogged(*log, exchange) ? refuseUnlogged() : next(exchange);
  }
  return follow(*log, std::move(trail), exchange, next);
}

}  // namespace postern::gateway::filters
