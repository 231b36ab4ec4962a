#include "gateway/filters/filters.h"

namespace postern::gateway::filters {

Answer responseHeaders(std::string_view strictTransportSecurity, Exchange& exchange, Next next) {
  http::Response response = co_await next(exchange);
  if (response.switched) co_return response;
  http::Headers& headers = response.headers;
  if (!headers.has("cache-control")) headers.add("cache-control", "no-cache, private");
  if (!strictTransportSecurity.empty()) {
    headers.set("strict-transport-security", strictTransportSecurity);
  }
  co_return response;
}

}  // namespace postern::gateway::filters
