#include "gateway/filters/filters.h"

namespace postern::gateway::filters {
namespace {

Answer follow(std::shared_ptr<audit::Trail> trail, bool mayProceed, Exchange& exchange, Next next) {
  using enum audit::Stage;
  trail->record(RequestReceived);
  exchange.ending.then([trail, kept = exchange.shared_from_this()](const Ending& ending) {
    trail->record(kept->panicked ? Panic : ResponseComplete, ending.status);
  });
  // Its events are still offered to the log, which thus finds out when it works again.
  if (!mayProceed) {
    co_return co_await refuse({Fault::Unavailable, "the audit log cannot be written"});
  }
  trail->overhear(exchange.request);
  http::Response response = co_await next(exchange);
  trail->overhear(response);
  if (exchange.info.isLongRunning() || response.switched) {
    trail->record(ResponseStarted, response.status);
  }
  co_return response;
}

}  // namespace

Answer audit(const audit::Log* log, Exchange& exchange, Next next) {
  exchange.reachedAudit = true;
  auto trail = log != nullptr ? audit::Trail::begin(*log, exchange) : nullptr;
  if (!trail) return next(exchange);
  return follow(std::move(trail), !log->strict || !log->lines->isLosingLines(), exchange, next);
}

}  // namespace postern::gateway::filters
