#include "gateway/filters/filters.h"
#include "net/http/query.h"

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

}  // namespace

Answer deadline(Duration longest, Exchange& exchange, Next next) {
  if (exchange.info.isLongRunning) return next(exchange);
  const auto allowed = timeAllowed(exchange.request, longest);
  return allowed ? answerWithin(*allowed, exchange, next) : refuse(allowed.error());
}

}  // namespace postern::gateway::filters
