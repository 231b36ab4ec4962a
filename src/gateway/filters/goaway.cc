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
  // A CONNECT's client needs the connection after its stream, to confirm that its end arrived.
  const bool chosen = exchange.request.overHttp2 && !exchange.request.isConnect() &&
                      std::bernoulli_distribution(chance)(random);
  return chosen ? asLastOnConnection(exchange, next) : next(exchange);
}

}  // namespace postern::gateway::filters
