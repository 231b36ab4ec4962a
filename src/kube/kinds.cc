#include "kube/kinds.h"

#include <algorithm>

#include "async/loop.h"
#include "base/encoding.h"
#include "base/json_size.h"

namespace postern::kube {
namespace {

constexpr int kObjectsInPage = 200;
constexpr size_t kMostObjects = 500'000;
constexpr size_t kLargestList = size_t{256} << 20;
constexpr int kMostTriesOfPatch = 20;

}  // namespace

ObjectName nameOf(const json::Value& object) {
  return {json::text(object, "/metadata/namespace"), json::text(object, "/metadata/name")};
}

std::string Kind::pathIn(const std::string& inNamespace) const {
  if (inNamespace.empty()) return fmt::format("{}/{}", prefix, plural);
  return fmt::format("{}/namespaces/{}/{}", prefix, percentEncode(inNamespace), plural);
}

std::string Kind::pathOf(const ObjectName& object) const {
  return pathIn(object.inNamespace) + "/" + percentEncode(object.name);
}

Task<Result<>> forEachObject(Api& api, std::string path, std::string selector,
                             std::function<void(const json::Value&)> visit) {
  std::string next;
  int size = kObjectsInPage;
  for (size_t asked = 0; asked < kMostObjects;) {
    const auto page =
        co_await api.get(fmt::format("{}?limit={}&labelSelector={}&continue={}", path, size,
                                     percentEncode(selector), percentEncode(next)));
    // A few huge objects must not make the whole collection unreadable.
    if (!page && page.error().fault == Fault::TooLarge && size > 1) {
      size = std::max(size / 4, 1);
      continue;
    }
    if (!page) co_return fail(page.error());
    for (const json::Value& object : json::items(*page, "/items")) visit(object);
    next = json::text(*page, "/metadata/continue");
    if (next.empty()) co_return {};
    asked += static_cast<size_t>(size);
  }
  co_return fail(Fault::TooLarge, "{} has more than {} objects", path, kMostObjects);
}

Task<Result<json::Array>> listObjects(Api& api, std::string path, std::string selector) {
  json::Array all;
  size_t bytes = 0;
  CO_TRY(co_await forEachObject(api, path, std::move(selector), [&](const json::Value& object) {
    bytes += json::bytesHeld(object);
    if (bytes <= kLargestList) all.push_back(object);
  }));
  if (bytes <= kLargestList) co_return all;
  co_return fail(Fault::TooLarge, "{} holds more than {} MiB", path, kLargestList >> 20);
}

Task<Result<bool>> patchLocked(Api& api, std::string path, Edit edit) {
  Backoff backoff(20ms, 1s);
  for (int tries = 1;; ++tries) {
    CO_TRY_ASSIGN(const json::Value object, co_await api.get(path));
    CO_TRY_ASSIGN(json::Value patch, co_await edit(object));
    if (patch.is_null()) co_return false;
    json::Value& metadata = patch.as_object()["metadata"];
    if (metadata.is_null()) metadata.emplace_object();
    metadata.as_object()["resourceVersion"] = json::text(object, "/metadata/resourceVersion");
    const auto written =
        co_await api.call("PATCH", path, std::move(patch), "application/merge-patch+json");
    if (written) co_return true;
    if (written.error().fault != Fault::Conflict || tries == kMostTriesOfPatch)
      co_return fail(written.error());
    co_await sleepFor(backoff.next());
  }
}

}  // namespace postern::kube
