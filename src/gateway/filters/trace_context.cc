#include "base/text.h"
#include "gateway/filters/filters.h"

namespace postern::gateway::filters {
namespace {

// From VERSION-TRACE-PARENT-FLAGS, as W3C Trace Context has it. Empty if that is malformed.
std::string_view traceIdIn(std::string_view traceparent) {
  const auto isHex = [](std::string_view field, size_t size) {
    return field.size() == size && field.find_first_not_of("0123456789abcdef") == std::string::npos;
  };
  const auto isId = [&](std::string_view field, size_t size) {
    return isHex(field, size) && field.find_first_not_of('0') != std::string::npos;
  };
  const auto fields = splitAt(traceparent, '-');
  // A later version may have more fields.
  const bool valid = (fields[0] == "00" ? fields.size() == 4 : fields.size() >= 4) &&
                     isHex(fields[0], 2) && fields[0] != "ff" && isId(fields[1], 32) &&
                     isId(fields[2], 16) && isHex(fields[3], 2);
  return valid ? fields[1] : "";
}

}  // namespace

Answer traceContext(Exchange& exchange, Next next) {
  http::Headers& headers = exchange.request.headers;
  const std::vector<std::string> parents = headers.all("traceparent");
  if (parents.empty()) return next(exchange);
  if (parents.size() == 1) exchange.traceId = traceIdIn(parents.front());
  if (exchange.traceId.empty()) {
    headers.remove("traceparent");
    headers.remove("tracestate");
  } else {
    exchange.annotate("postern/trace-id", exchange.traceId);
  }
  return next(exchange);
}

}  // namespace postern::gateway::filters
