#include "ha/rotation/rewriter.h"

#include "async/concurrency.h"
#include "base/encoding.h"
#include "kube/status.h"

namespace postern::rotation {
namespace {

constexpr int kSecretsInPage = 200;
constexpr size_t kMostSecrets = 2'000'000;
constexpr int kWritesAtOnce = 4;
constexpr Duration kTimeForCall = 40s;

}  // namespace

Task<Result<>> Rewriter::run() {
  if (!isListed_) CO_TRY(co_await list());
  std::vector<std::string> failed;
  Result<> outcome;
  TaskSet writers;
  for (int i = 0; i < kWritesAtOnce; ++i) writers.spawn(rewriteSome(failed, outcome));
  co_await writers.untilEmpty();
  left_ = std::move(failed);
  co_return outcome;
}

// All names first, since a list's cursor expires sooner than a large cluster is rewritten.
Task<Result<>> Rewriter::list() {
  left_.clear();
  std::string cursor;
  for (int size = kSecretsInPage; !isListed_;) {
    http::Request request{
        .target = fmt::format("/api/v1/secrets?limit={}&continue={}", size, percentEncode(cursor))};
    const auto text = co_await askForMetadata(std::move(request), "PartialObjectMetadataList");
    if (!text && text.error().fault == Fault::TooLarge && size >= 4) {
      size /= 4;
      continue;
    }
    if (!text) co_return text.error().within("listing Secrets");
    CO_TRY_ASSIGN(const json::Value page, json::parse(*text));
    if (!json::text(page, "/kind").ends_with("List"))
      co_return fail(Fault::Internal, "the list of Secrets is no list");
    for (const json::Value& secret : json::items(page, "/items")) {
      left_.push_back(fmt::format("{}/secrets/{}", json::text(secret, "/metadata/namespace"),
                                  json::text(secret, "/metadata/name")));
    }
    if (left_.size() > kMostSecrets)
      co_return fail(Fault::TooLarge, "there are more than {} Secrets", kMostSecrets);
    cursor = json::text(page, "/metadata/continue");
    isListed_ = cursor.empty();
  }
  total_ = left_.size();
  co_return {};
}

Task<> Rewriter::rewriteSome(std::vector<std::string>& failed, Result<>& outcome) {
  while (!left_.empty()) {
    std::string secret = std::move(left_.back());
    left_.pop_back();
    // A write that changes nothing still reaches etcd if the stored value has another key.
    http::Request request{.method = "PATCH", .target = "/api/v1/namespaces/" + secret};
    request.setBody("application/merge-patch+json", "{}");
    const auto written = co_await askForMetadata(std::move(request), "PartialObjectMetadata");
    // An admission webhook may answer 404 too, so a Secret is gone only if a read says so.
    const bool isGone = !written && written.error().fault == Fault::NotFound &&
                        co_await api_.exists("/api/v1/namespaces/" + secret) == false;
    if (written || isGone) {
      ++done_;
      continue;
    }
    if (outcome) outcome = written.error().within("rewriting {}", secret);
    failed.push_back(std::move(secret));
  }
}

Task<Result<std::string>> Rewriter::askForMetadata(http::Request request, std::string_view kind) {
  request.headers.add("accept", fmt::format("application/json;as={};g=meta.k8s.io;v=v1", kind));
  return withTimeout(kTimeForCall, "the request",
                     kube::bodyOfSuccess(api_.send(std::move(request)), kube::kLargestReply));
}

}  // namespace postern::rotation
