#include "gateway/filters/filters.h"

namespace postern::gateway::filters {

Answer authentication(const auth::Authenticator& authenticator, Exchange& exchange, Next next) {
  // Credentials are not read where none are needed, so stale ones cannot bar a new join.
  if (exchange.route->access != auth::Access::Anyone) {
    const auto known = co_await authenticator.authenticate(exchange, exchange.route->access);
    if (!known) co_return co_await refuse(known.error());
  }
  co_return co_await next(exchange);
}

}  // namespace postern::gateway::filters
