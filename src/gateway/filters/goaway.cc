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
  const bool chosen = exchange.request.overHttp2 && std::bernoulli_distribution(chance)(random);
  return chosen ? asLastOnConnection(exchange, next) : next(exchange);
}

}  // namespace postern::gateway::filters
