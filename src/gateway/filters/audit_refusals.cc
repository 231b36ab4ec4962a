#include "gateway/filters/filters.h"

namespace postern::gateway::filters {
namespace {

Answer auditIfRefused(const audit::Log& log, Exchange& exchange, Next next) {
  http::Response response = co_await next(exchange);
  if (exchange.reachedAudit) co_return response;
  if (const auto trail = audit::Trail::begin(log, exchange); trail && log.takesUnauthenticated()) {
    trail->noteRefusal(response);
    trail->record(exchange.panicked ? audit::Stage::Panic : audit::Stage::ResponseStarted,
                  response.status);
  }
  co_return response;
}

}  // namespace

Answer auditRefusals(const audit::Log* log, Exchange& exchange, Next next) {
  exchange.keepsAnnotations = log != nullptr;
  return log != nullptr ? auditIfRefused(*log, exchange, next) : next(exchange);
}

}  // namespace postern::gateway::filters
