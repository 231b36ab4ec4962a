#include "api_cache/server/offline_grace.h"

#include <algorithm>
#include <utility>

#include "api_cache/channel.h"
#include "base/encoding.h"
#include "base/last_failure.h"
#include "base/log.h"
#include "base/text.h"

namespace postern::api_cache {
namespace {

constexpr std::string_view kUnreachableTaint = "node.kubernetes.io/unreachable";
constexpr std::string_view kNotReadyTaint = "node.kubernetes.io/not-ready";
// What the pod had, while it has the grace.
constexpr std::string_view kUsualSeconds = "postern/usual-toleration-seconds";

constexpr std::string_view kMergePatch = "application/merge-patch+json";

bool isTimedTolerationOf(const json::Value& toleration, std::string_view taint) {
  return json::text(toleration, "/key") == taint &&
         json::text(toleration, "/effect") == "NoExecute" &&
         json::at(toleration, "/tolerationSeconds").is_number();
}

// The API server appends its default after it has noted whose each field is. If the author gave any
// toleration the whole list is theirs, and then only the default's place and length give it away.
bool isDefaultToleration(const json::Value& pod, size_t index, int64_t& defaultSeconds) {
  const auto ownsList = [](const json::Value& manager) {
    return json::at(manager, "/fieldsV1/f:spec/f:tolerations").is_object();
  };
  const json::Array& managers = json::items(pod, "/metadata/managedFields");
  const json::Array& all = json::items(pod, "/spec/tolerations");
  const int64_t seconds = json::number(all[index], "/tolerationSeconds");
  if (!managers.empty() && std::ranges::none_of(managers, ownsList)) {
    defaultSeconds = seconds;
    return true;
  }
  return index > 0 && isTimedTolerationOf(all[index - 1], kNotReadyTaint) &&
         seconds == defaultSeconds;
}

bool isDismissal(const json::Value& taint) { return json::text(taint, "/key") == kDismissedTaint; }

}  // namespace

std::optional<json::Object> patchForGrace(const json::Value& pod, Duration grace,
                                          int64_t& defaultSeconds) {
  json::Array tolerations = json::items(pod, "/spec/tolerations");
  auto* found = std::ranges::find_if(tolerations, [](const json::Value& one) {
    return isTimedTolerationOf(one, kUnreachableTaint);
  });
  if (found == tolerations.end() || !json::at(pod, "/metadata/deletionTimestamp").is_null())
    return std::nullopt;
  const int64_t present = json::number(*found, "/tolerationSeconds");
  const auto noted = parseNumber<int64_t>(
      json::text(pod, "/metadata/annotations/postern~1usual-toleration-seconds"));
  if (!noted &&
      !isDefaultToleration(pod, static_cast<size_t>(found - tolerations.begin()), defaultSeconds))
    return std::nullopt;
  const int64_t usual = noted.value_or(present);
  const int64_t wanted = std::max<int64_t>(usual, grace / 1s);
  if (wanted == present) return std::nullopt;
  found->as_object()["tolerationSeconds"] = wanted;
  const json::Object metadata{
      {"resourceVersion", json::text(pod, "/metadata/resourceVersion")},
      {"annotations", json::Object{{kUsualSeconds, std::to_string(usual)}}}};
  return json::Object{{"metadata", metadata},
                      {"spec", json::Object{{"tolerations", std::move(tolerations)}}}};
}

OfflineGrace::OfflineGrace(kube::Api& api, Duration grace, IsDismissed isDismissed)
    : api_(api),
      grace_(grace),
      isDismissed_(std::move(isDismissed)),
      nodes_(api, "/api/v1/nodes", "labelSelector=" + percentEncode(kCacheLabel),
             std::bind_front(&OfflineGrace::onNode, this)),
      pods_(api, "/api/v1/pods", "", std::bind_front(&OfflineGrace::onPod, this)) {}

Task<> OfflineGrace::run() {
  TaskSet watching;
  watching.spawnEssential("watches the nodes that have a cache", nodes_.run());
  Backoff backoff(100ms, 30s);
  std::string last;
  for (LastFailure failure;;) {
    while (due_.empty()) co_await changed_.wait();
    // In turn, so that a node whose pods cannot be changed holds up no other.
    const auto next = due_.upper_bound(last);
    last = due_.extract(next != due_.end() ? next : due_.begin()).value();
    Result<> done = co_await reconcileTaint(last);
    if (done) done = co_await reconcilePods(last);
    if (done) {
      backoff.reset();
      continue;
    }
    if (done.error().fault != Fault::Conflict && failure.isNew(done))
      log::warning("giving the pods of node {} their offline grace: {}", last, failure.cause());
    due_.insert(last);
    co_await sleepFor(done.error().fault == Fault::Conflict ? 100ms : backoff.next());
  }
}

void OfflineGrace::noteRecordOf(const std::string& node) {
  if (cached_.contains(node)) enqueue(node);
}

void OfflineGrace::onNode(const kube::Watch::Change& change) {
  if (change.object == nullptr) {
    cached_.erase(change.key);
    enqueue(change.key);
    return;
  }
  const bool isTainted =
      std::ranges::any_of(json::items(*change.object, "/spec/taints"), isDismissal);
  const bool isNew = cached_.insert_or_assign(change.key, isTainted).second;
  if (isNew || isTainted != isDismissed_(change.key)) enqueue(change.key);
  // A cluster with no cache pays nothing.
  if (watchingPods_.size() == 0 && grace_ > 0s)
    watchingPods_.spawnEssential("watches the pods of nodes with a cache", pods_.run());
}

void OfflineGrace::onPod(const kube::Watch::Change& change) {
  if (change.object == nullptr) return;
  const std::string node = json::text(*change.object, "/spec/nodeName");
  const int64_t before = defaultSeconds_;
  if (!node.empty() && patchForGrace(*change.object, graceOf(node), defaultSeconds_)) enqueue(node);
  if (defaultSeconds_ == before || !std::exchange(isDefaultGuessed_, false)) return;
  for (const auto& [other, isTainted] : cached_) enqueue(other);
}

void OfflineGrace::enqueue(const std::string& node) {
  due_.insert(node);
  changed_.notify();
}

Duration OfflineGrace::graceOf(const std::string& node) const {
  return cached_.contains(node) ? grace_ : Duration();
}

Task<Result<>> OfflineGrace::reconcilePods(std::string node) {
  // From the API server's cache, which has an index for this.
  CO_TRY_ASSIGN(const json::Value pods,
                co_await api_.get("/api/v1/pods?resourceVersion=0&fieldSelector=" +
                                  percentEncode("spec.nodeName=" + node)));
  Result<> outcome;
  for (const json::Value& pod : json::items(pods, "/items")) {
    std::optional<json::Object> patch = patchForGrace(pod, graceOf(node), defaultSeconds_);
    if (!patch) continue;
    std::string path =
        fmt::format("/api/v1/namespaces/{}/pods/{}", json::text(pod, "/metadata/namespace"),
                    json::text(pod, "/metadata/name"));
    const auto patched =
        co_await api_.call("PATCH", std::move(path), *std::move(patch), kMergePatch);
    if (!patched && patched.error().fault != Fault::NotFound) outcome = fail(patched.error());
  }
  co_return outcome;
}

Task<Result<>> OfflineGrace::reconcileTaint(std::string node) {
  const auto known = cached_.find(node);
  if (known != cached_.end() && known->second == isDismissed_(node)) co_return {};
  const std::string path = "/api/v1/nodes/" + node;
  const Result<json::Value> object = co_await api_.get(path);
  if (!object && object.error().fault == Fault::NotFound) co_return {};
  CO_TRY(object);
  json::Array taints = json::items(*object, "/spec/taints");
  auto* present = std::ranges::find_if(taints, isDismissal);
  const bool isWanted = cached_.contains(node) && isDismissed_(node);
  if (isWanted == (present != taints.end())) co_return {};
  if (isWanted) {
    taints.emplace_back(json::Object{{"key", kDismissedTaint}, {"effect", "NoExecute"}});
  } else {
    taints.erase(present);
  }
  json::Object patch{{"metadata", json::Object{{"resourceVersion",
                                                json::text(*object, "/metadata/resourceVersion")}}},
                     {"spec", json::Object{{"taints", std::move(taints)}}}};
  CO_TRY(co_await api_.call("PATCH", path, std::move(patch), kMergePatch));
  co_return {};
}

}  // namespace postern::api_cache
