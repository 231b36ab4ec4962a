#include "async/connection_share.h"
#include "base/scope_exit.h"
#include "gateway/filters/filters.h"
#include "net/http/http2_session.h"
#include "net/pre_auth_limiter.h"

namespace postern::gateway::filters {
namespace {

constexpr size_t kWeightOfExchange = size_t{4} * 1024;
// The limit on long-running requests allows for this much each.
constexpr size_t kWeightOfLongRunning = size_t{16} * 1024;

size_t sizeOfLine(const http::Request& request) {
  return request.method.size() + request.authority.size() + request.target.size();
}

size_t weightOf(const http::Request& request) {
  // It is copied, into the exchange and into an error's message.
  const size_t line = sizeOfLine(request);
  // So much may come before anything reads it.
  const bool maySendMore = request.overHttp2 && (request.body || request.isConnect());
  return kWeightOfExchange + request.headers.bytesHeld() + 2 * line +
         (maySendMore ? http::Http2Limits().firstWindow : 0);
}

// A short request is held until its response has been sent. A long-running one that has started
// keeps only its line, unless a log or another protocol has it.
size_t weightKept(size_t weight, const Exchange& exchange, const http::Response& response) {
  if (!exchange.info.isLongRunning || response.isRefusal()) return weight;
  const bool isKept = exchange.weak_from_this().use_count() > 1 || response.takeover != nullptr;
  const http::Request& request = exchange.request;
  const size_t head = sizeOfLine(request) + (isKept ? request.headers.bytesHeld() : 0);
  return head > kWeightOfLongRunning ? std::min(weight, head) : 0;
}

Answer withinShare(ConnectionShare& share, Exchange& exchange, Next next) {
  size_t weight = weightOf(exchange.request);
  const ScopeExit answered([&] { share.putDown(weight); });
  if (!share.carry(weight)) co_await forever();  // Its connection is about to be dropped.
  http::Response response = co_await next(exchange);
  if (const size_t kept = weightKept(weight, exchange, response); kept > 0) {
    exchange.completion.then(
        [&share, kept](const CompletionHooks& /*completion*/) { share.putDown(kept); });
    weight -= kept;
  }
  co_return response;
}

}  // namespace

Answer memoryLimit(Exchange& exchange, Next next) {
  UnauthenticatedConnection* unauthenticated = exchange.caller.peer.unauthenticated.get();
  if (unauthenticated != nullptr && !unauthenticated->hasLeft()) {
    const size_t weight = weightOf(exchange.request);
    unauthenticated->carry(weight);
    exchange.completion.then(
        [=](const CompletionHooks& /*completion*/) { unauthenticated->putDown(weight); });
  }
  ConnectionShare* share = exchange.caller.peer.share.get();
  return share != nullptr ? withinShare(*share, exchange, next) : next(exchange);
}

}  // namespace postern::gateway::filters
