#include <algorithm>

#include "base/text.h"
#include "gateway/filters/filters.h"

namespace postern::gateway::filters {

Answer warnings(Exchange& exchange, Next next) {
  // As the API server cuts them when they are many.
  constexpr size_t kLongestWarning = 256;
  http::Response response = co_await next(exchange);
  for (const std::string& text : exchange.warnings) {
    // Of printable text, JSON escapes just what a quoted string must.
    const std::string value =
        "299 - " + json::serialize(json::Value(printable(text, kLongestWarning)));
    if (std::ranges::count(response.headers.all("warning"), value) == 0) {
      response.headers.add("warning", value);
    }
  }
  co_return response;
}

}  // namespace postern::gateway::filters
