#include "gateway/filters/filters.h"
#include "http/query.h"
#include "io/concurrency.h"

namespace postern::gateway::filters {
namespace {

// `?timeout=` only shortens it, and one of zero or less is ignored.
Result<Duration> timeAllowed(const http::Request& request, Duration longest) {
  const http::Query query(request.target);
  const std::string_view text = query.get("timeout").value_or("");
  if (text.empty()) return longest;
  const bool hasSign = text.starts_with('-') || text.starts_with('+');
  const auto asked = parseDuration(text.substr(hasSign ? 1 : 0));
  if (!asked) return asked.error().within("invalid timeout in the request's URL");
  return text.starts_with('-') || *asked == 0s ? longest : std::min(*asked, longest);
}

Answer answerWithin(Duration allowed, Exchange& exchange, Next next) {
  http::Response response = co_await race(next(exchange), timeOutAfter(allowed));
  // The refusal itself is still to be delivered.
  const bool late = Clock::now() >= exchange.arrived + allowed || response.status == 504;
  if (!late) response.deadline = exchange.arrived + allowed;
  co_return response;
}

}  // namespace

Answer deadline(Duration longest, Exchange& exchange, Next next) {
  if (exchange.info.isLongRunning()) return next(exchange);
  const auto allowed = timeAllowed(exchange.request, longest);
  return allowed ? answerWithin(*allowed, exchange, next) : refuse(allowed.error());
}

}  // namespace postern::gateway::filters
