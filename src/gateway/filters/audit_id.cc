#include <random>

#include "base/encoding.h"
#include "gateway/filters/filters.h"

namespace postern::gateway::filters {
namespace {

constexpr size_t kLongestAuditId = 128;

// Version 4. It need not be secret, since a client may choose its own.
std::string newUuid() {
  thread_local std::mt19937_64 random = [] {
    std::random_device device;
    std::seed_seq seed{device(), device(), device(), device()};
    return std::mt19937_64(seed);
  }();
  auto bytes = std::bit_cast<std::array<char, 16>>(std::array{random(), random()});
  bytes[6] = static_cast<char>((bytes[6] & 0x0f) | 0x40);
  bytes[8] = static_cast<char>((bytes[8] & 0x3f) | 0x80);
  std::string text = toHex({bytes.data(), bytes.size()});
  for (const size_t place : {8U, 13U, 18U, 23U}) text.insert(place, 1, '-');
  return text;
}

}  // namespace

Answer auditId(Exchange& exchange, Next next) {
  const std::string_view given = exchange.request.headers.get("audit-id");
  const bool usable = !given.empty() && given.size() <= kLongestAuditId;
  exchange.auditId = usable ? std::string(given) : newUuid();
  exchange.request.headers.set("audit-id", exchange.auditId);
  http::Response response = co_await next(exchange);
  if (response.headers.get("audit-id") != exchange.auditId) {
    response.headers.set("audit-id", exchange.auditId);
  }
  co_return response;
}

}  // namespace postern::gateway::filters
