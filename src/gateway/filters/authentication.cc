#include "auth/holder.h"
#include "gateway/filters/filters.h"
#include "io/lobby.h"

namespace postern::gateway::filters {

Answer authentication(const auth::Authenticator& authenticator, Exchange& exchange, Next next) {
  // Credentials are not read where none are needed, so stale ones cannot bar a new join.
  if (exchange.route->access != auth::Access::Anyone) {
    const auto known = co_await authenticator.authenticate(exchange, exchange.route->access);
    if (!known) co_return co_await refuse(known.error());
    const auth::Caller& caller = exchange.caller;
    const bool isStranger = caller.peer.stranger && !caller.peer.stranger->hasLeft();
    if (isStranger && caller.proof != auth::Caller::Proof::None) {
      auth::claimConnection(caller.peer, auth::holderOf(caller));
    }
  }
  co_return co_await next(exchange);
}

}  // namespace postern::gateway::filters
