#pragma once

#include "base/metrics.h"
#include "gateway/exchange.h"

namespace postern::gateway {

class Chain;

// The rest of the chain, which ends in the route's handler.
class Next {
 public:
  Next(Chain& chain, size_t index) : chain_(&chain), index_(index) {}
  Task<http::Response> operator()(Exchange& exchange) const;

 private:
  Chain* chain_;
  size_t index_;
};

// Answers, or calls the next. One with nothing to do afterwards need not be a coroutine.
struct Filter {
  std::string_view name;
  std::function<Task<http::Response>(Exchange&, Next)> handle;
};

// For a filter that is no coroutine: the error as a Status.
Task<http::Response> refuse(Error error);

// Calls the next, and answers 504 if that takes too long. A short response must be sent by then.
Task<http::Response> answerWithin(Duration allowed, Exchange& exchange, Next next);

// One loop's filters, outermost first.
class Chain {
 public:
  explicit Chain(std::vector<Filter> filters)
      : filters_(std::move(filters)), latencies_(filters_.size()) {}

  Task<http::Response> serve(const auth::Peer& peer, http::Request& request);
  void report(metrics::Report& report) const;

 private:
  friend class Next;

  std::vector<Filter> filters_;
  std::vector<metrics::Histogram> latencies_;
  uint64_t served_ = 0;
};

}  // namespace postern::gateway
