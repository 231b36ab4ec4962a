#include "gateway/upstream.h"

#include "gateway/identity_headers.h"
#include "kube/status.h"

namespace postern::gateway {
namespace {

constexpr size_t kLargestReview = size_t{64} * 1024;

}  // namespace

Task<Result<http::Response>> Upstream::forward(http::Request request, const auth::Caller& caller) {
  forwardIdentity(request, caller);
  const bool upgrade = request.isUpgrade();
  http::Client& client = caller.certificate() != nullptr ? asFrontProxy_ : plain_;
  auto response = co_await client.send(std::move(request));
  if (!response) co_return response.error().as(Fault::Unavailable).within("apiserver not ready");
  co_return vetResponse(*std::move(response), upgrade);
}

Task<Result<bool>> Upstream::review(const auth::Call& call, json::Object spec) {
  http::Request request{.method = "POST",
                        .target = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"};
  for (const http::Header& header : call.request.headers) {
    if (header.name == "authorization" || header.name.starts_with("impersonate-")) {
      request.headers.add(header.name, header.value);
    }
  }
  request.setBody("application/json", json::serialize(json::Object{{"spec", std::move(spec)}}));
  const auto body = co_await withTimeout(
      10s, "the access review",
      kube::bodyOfSuccess(forward(std::move(request), call.caller), kLargestReview));
  if (!body && body.error().fault == Fault::Forbidden) co_return false;
  if (!body) co_return fail(body.error());
  CO_TRY_ASSIGN(const json::Value verdict, json::parse(*body));
  co_return json::flag(verdict, "/status/allowed");
}

Result<http::Response> vetResponse(http::Response response, bool toUpgrade) {
  if (response.switched) return response;
  if (toUpgrade && response.status < 400) {
    return fail(Fault::Unreachable, "the backend answered an upgrade with status {}",
                response.status);
  }
  response.headers.removeHopByHop();
  return response;
}

}  // namespace postern::gateway
