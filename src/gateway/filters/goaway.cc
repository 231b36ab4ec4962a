#include <random>

#include "gateway/filters/filters.h"

namespace postern::gateway::filters {
namespace {

Answer asLastOnConnection(Exchange& exchange, Next next) {
  http::Response response = co_await next(exchange);
  response.lastOnConnection = true;
  co_return response;
}

}  // namespace

Answer goaway(double chance, Exchange& exchange, Next next) {
  thread_local std::minstd_rand random(std::random_device{}());
  // Not bernoulli_distribution, which would load libm into every agent. A draw is never 0.
  // A CONNECT's client needs the connection after its stream, to confirm that its end arrived.
  const bool chosen = exchange.request.overHttp2 && !exchange.request.isConnect() &&
                      static_cast<double>(random()) <= chance * std::minstd_rand::max();
  return chosen ? asLastOnConnection(exchange, next) : next(exchange);
}

}  // namespace postern::gateway::filters
