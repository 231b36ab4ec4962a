#include "gateway/filters/cors.h"

#include <algorithm>
#include <regex>

namespace postern::gateway::filters {
namespace {

// A scheme, a DNS name and a port. Matching recurses, so nothing longer is tried.
constexpr size_t kLongestOrigin = 300;

Task<http::Response> answerAcrossOrigins(std::string origin, Exchange& exchange, Next next) {
  http::Response response{.status = 204};
  if (exchange.request.method != "OPTIONS") response = co_await next(exchange);
  http::Headers& headers = response.headers;
  headers.set("access-control-allow-origin", origin);
  headers.set("access-control-allow-methods", "POST, GET, OPTIONS, PUT, DELETE, PATCH");
  headers.set("access-control-allow-headers",
              "Content-Type, Content-Length, Accept-Encoding, X-CSRF-Token, Authorization, "
              "X-Requested-With, If-Modified-Since");
  headers.set("access-control-expose-headers", "Date");
  headers.set("access-control-allow-credentials", "true");
  headers.add("vary", "Origin");
  co_return response;
}

}  // namespace

struct Cors::Patterns {
  std::vector<std::regex> all;
};

Result<Cors> Cors::allowing(const std::vector<std::string>& origins) {
  auto patterns = std::make_shared<Patterns>();
  for (const std::string& origin : origins) {
    if (!(origin.contains('^') || origin.contains("//")) ||
        !(origin.contains('$') || origin.ends_with(':'))) {
      return fail(Fault::Invalid,
                  R"("{}" would match other hosts too; write it like //example\.com(:|$))", origin);
    }
    try {
      patterns->all.emplace_back(origin, std::regex::ECMAScript | std::regex::nosubs);
    } catch (const std::regex_error& problem) {
      return fail(Fault::Invalid, "\"{}\" is not a regular expression: {}", origin, problem.what());
    }
  }
  Cors cors;
  cors.patterns_ = std::move(patterns);
  return cors;
}

Task<http::Response> Cors::operator()(Exchange& exchange, Next next) const {
  const std::string_view origin = exchange.request.headers.get("origin");
  const auto matches = [&](const std::regex& pattern) {
    return std::regex_search(origin.begin(), origin.end(), pattern);
  };
  const bool allowed = !origin.empty() && origin.size() <= kLongestOrigin &&
                       std::ranges::any_of(patterns_->all, matches);
  return allowed ? answerAcrossOrigins(std::string(origin), exchange, next) : next(exchange);
}

}  // namespace postern::gateway::filters
