#include <utility>

#include "async/concurrency.h"
#include "gateway/filters/filters.h"
#include "gateway/filters/kubelet_route.h"

namespace postern::gateway::filters {
namespace {

// By then the API server has given any answer that needs no kubelet.
constexpr Duration kTimeToAnswerWithoutNode = 2s;
constexpr Duration kBetweenLooksAtKubelet = 1s;

Answer refuseOnceAway(const auth::Authorizer& authorizer, const Nodes& nodes, Exchange& exchange,
                      KubeletRoute::Target target) {
  co_await sleepFor(kTimeToAnswerWithoutNode);
  for (;; co_await sleepFor(kBetweenLooksAtKubelet)) {
    const Result<> present = nodes.checkKubeletPresent(target.node, target.port);
    if (present) continue;
    // The refusal names the node and its state, which is not for everyone to hear.
    const auto verdict = co_await authorizer(exchange.user(), exchange.info);
    if (verdict && verdict->allows())
      co_return co_await refuse(present.error().as(Fault::Unavailable));
    co_await forever();
  }
}

}  // namespace

Answer awayNode(const auth::Authorizer& authorizer, const Nodes* nodes, Exchange& exchange,
                Next next) {
  KubeletRoute::Target target = KubeletRoute::targetOf(exchange);
  // Port 0 leads nowhere, and `doctor` asks for it.
  if (nodes == nullptr || target.node.empty() || target.port == 0) return next(exchange);
  return race(next(exchange), refuseOnceAway(authorizer, *nodes, exchange, std::move(target)));
}

}  // namespace postern::gateway::filters
