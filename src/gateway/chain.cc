#include "gateway/chain.h"

#include "async/concurrency.h"
#include "kube/status.h"

namespace postern::gateway {
namespace {

// Timing every filter of every request would cost more than most filters do.
constexpr uint64_t kOneTimedIn = 16;
// For a client to take a refusal, even one that comes at the request's deadline.
constexpr Duration kTimeForRefusal = 10s;

Task<http::Response> callRoute(Exchange& exchange) {
  auto response = co_await exchange.route->handler(exchange);
  co_return response ? *std::move(response) : kube::statusResponse(response.error());
}

}  // namespace

Task<http::Response> Next::operator()(Exchange& exchange) const {
  if (exchange.enteredFilter && index_ > 0) {
    const auto now = Clock::now();
    chain_->latencies_[index_ - 1].observe(now - std::exchange(*exchange.enteredFilter, now));
  }
  if (index_ == chain_->filters_.size()) return callRoute(exchange);
  return chain_->filters_[index_].handle(exchange, Next(*chain_, index_ + 1));
}

Task<http::Response> refuse(Error error) { co_return kube::statusResponse(error); }

Task<http::Response> answerWithin(Duration allowed, Exchange& exchange, Next next) {
  Timer timer(allowed);
  auto response = co_await Unless(timer.elapsed, next(exchange));
  if (!response) {
    co_return kube::statusResponse(
        {Fault::Timeout,
         "Timeout: the request did not complete within " + formatDuration(allowed)});
  }
  if (!exchange.info.isLongRunning) response->deadline = exchange.arrived + allowed;
  co_return *std::move(response);
}

Task<http::Response> Chain::serve(const auth::Peer& peer, http::Request& request) {
  auto completion = std::make_unique<CompletionHooks>();
  const auto exchange = std::make_shared<Exchange>(peer, request, *completion);
  if (served_++ % kOneTimedIn == 0) exchange->enteredFilter = exchange->arrived;
  http::Response response = co_await Next(*this, 0)(*exchange);
  completion->status = response.status;
  if (response.isRefusal()) response.deadline = Clock::now() + kTimeForRefusal;
  response.sendObserver = std::move(completion);
  co_return response;
}

void Chain::report(metrics::Report& report) const {
  for (size_t i = 0; i < filters_.size(); ++i) {
    report.histogram({"postern_filter_duration_seconds", "Time until a filter calls the next."},
                     {{"filter", filters_[i].name}}, latencies_[i]);
  }
}

}  // namespace postern::gateway
