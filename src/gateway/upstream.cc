#include "gateway/upstream.h"

#include "base/crypto.h"
#include "base/text.h"
#include "gateway/identity_headers.h"
#include "kube/status.h"

namespace postern::gateway {
namespace {

constexpr size_t kMostProvenTokens = 20'000;
constexpr size_t kLargestReview = size_t{64} * 1024;

}  // namespace

Task<Result<http::Response>> Upstream::forward(http::Request request, const auth::Caller& caller) {
  forwardIdentity(request, caller);
  const bool upgrade = request.isUpgrade();
  if (caller.proof == auth::Caller::Proof::None) request.headers.remove("authorization");
  auto response = co_await (caller.certificate() != nullptr ? asFrontProxy_.send(std::move(request))
                                                            : sendPlain(std::move(request)));
  if (response) co_return vetResponse(*std::move(response), upgrade);
  if (response.error().fault == Fault::Busy) co_return response;
  co_return response.error().as(Fault::Unavailable).within("apiserver not ready");
}

// The API server ends an HTTP/2 connection after an anonymous or refused request, so only tokens
// that it has taken before may share one. This decides nothing about who is let in.
Task<Result<http::Response>> Upstream::sendPlain(http::Request request) {
  const auto credentials = splitList(request.headers.get("authorization"), ' ');
  // It reads any other spelling as no token at all.
  if (credentials.size() != 2 || request.headers.get("authorization").contains("  ")) {
    co_return co_await plain_.sendAlone(std::move(request));
  }
  const std::string token = sha256(credentials.back());
  auto response = co_await (provenTokens_.contains(token) ? plain_.send(std::move(request))
                                                          : plain_.sendAlone(std::move(request)));
  if (response && response->status == 401) {
    provenTokens_.erase(token);
  } else if (response && response->status < 400) {
    if (provenTokens_.size() >= kMostProvenTokens) provenTokens_.erase(provenTokens_.begin());
    provenTokens_.insert(token);
  }
  co_return response;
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
