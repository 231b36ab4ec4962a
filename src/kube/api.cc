#include "kube/api.h"

#include "base/text.h"
#include "kube/status.h"

namespace postern::kube {
namespace {

constexpr Duration kTimeForCall = 30s;
// A server that does not page lists up to 50,000 nodes in one reply, of about 1 KiB each.
constexpr std::string_view kNodeListPath = "/postern/v1/nodes";
constexpr size_t kLargestNodeList = size_t{128} << 20;

}  // namespace

Api::Api(Network& network, http::Endpoint endpoint, std::string token)
    : sender_([client = std::make_shared<http::Client>(network, std::move(endpoint)),
               bearer = std::move(token)](http::Request request) {
        if (!bearer.empty()) request.headers.add("authorization", "Bearer " + bearer);
        return client->send(std::move(request));
      }) {}

Task<Result<json::Value>> Api::get(std::string path) { return call("GET", std::move(path), {}); }

Task<Result<bool>> Api::exists(std::string path) {
  const auto body = co_await fetch({.target = std::move(path)});
  if (!body && body.error().fault != Fault::NotFound) co_return fail(body.error());
  co_return body.has_value();
}

Task<Result<json::Value>> Api::call(std::string method, std::string path, json::Value body,
                                    std::string_view type) {
  http::Request request{.method = std::move(method), .target = std::move(path)};
  if (!body.is_null()) request.setBody(type, json::serialize(body));
  CO_TRY_ASSIGN(const std::string reply, co_await fetch(std::move(request)));
  co_return reply.empty() ? json::Value() : json::parse(reply);
}

Task<Result<>> Api::apply(std::string path, json::Object object) {
  CO_TRY(co_await call("PATCH", path + "?fieldManager=postern&force=true", std::move(object),
                       "application/apply-patch+yaml"));
  co_return {};
}

Task<Result<http::Response>> Api::send(http::Request request) {
  request.headers.add("user-agent", "postern/" POSTERN_VERSION);
  return sender_(std::move(request));
}

Task<Result<std::string>> Api::fetch(http::Request request) {
  const size_t largest = request.path() == kNodeListPath ? kLargestNodeList : kLargestReply;
  return withTimeout(kTimeForCall, "the request", bodyOfSuccess(send(std::move(request)), largest));
}

uint64_t versionOf(const json::Value& object) {
  return parseNumber<uint64_t>(json::text(object, "/metadata/resourceVersion")).value_or(0);
}

}  // namespace postern::kube
