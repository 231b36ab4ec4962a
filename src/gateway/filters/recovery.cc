#include "base/log.h"
#include "gateway/filters/filters.h"

namespace postern::gateway::filters {

Answer recovery(Exchange& exchange, Next next) {
  try {
    co_return co_await next(exchange);
  } catch (const std::exception& problem) {
    log::error("internal error in {} {}, audit id {}: {}", exchange.request.method,
               exchange.request.path(), exchange.auditId, problem.what());
  }
  exchange.panicked = true;
  co_return co_await refuse(
      {Fault::Internal, "Postern failed on this request; its log has the cause, by the audit id"});
}

}  // namespace postern::gateway::filters
