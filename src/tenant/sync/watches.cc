#include "tenant/sync/watches.h"

#include "base/encoding.h"
#include "base/text.h"

namespace postern::tenant::sync {
namespace {

constexpr Duration kLongestGap = 30s;

ObjectName nameInKey(const std::string& key) {
  const auto parts = cut(key, "/");
  if (!parts) return {"", key};
  return {std::string(parts->first), std::string(parts->second)};
}

}  // namespace

std::string withLabels(std::string_view selector) {
  return "labelSelector=" + percentEncode(selector);
}

std::string withName(std::string_view name) {
  return "fieldSelector=metadata.name%3D" + percentEncode(name);
}

kube::Watch& Watches::start(kube::Api& api, std::string path, Observer observer, std::string query,
                            DeletionObserver onDeletion) {
  Entry& entry =
      entries_.emplace_back(api, path, std::move(query),
                            [observe = std::move(observer), noteDeletion = std::move(onDeletion)](
                                const kube::Watch::Change& change) {
                              if (change.deleted != nullptr && noteDeletion)
                                noteDeletion(*change.deleted);
                              observe(nameInKey(change.key), change.object);
                            });
  entry.watch.dropManagedFields();
  ++unlisted_;
  tasks_.spawn(noteListing(entry));
  tasks_.spawnEssential("watches a cluster", entry.watch.run());
  return entry.watch;
}

Task<> Watches::noteListing(Entry& entry) {
  co_await entry.watch.untilListed();
  entry.isListed = true;
  --unlisted_;
  listed_.notify();
}

Task<> Watches::untilListed() {
  while (!areListed()) co_await listed_.wait();
}

Result<> Watches::checkCurrent() const {
  for (const Entry& entry : entries_) {
    if (!entry.isListed) return fail(Fault::Unavailable, "{} has not been listed yet", entry.path);
    if (const Duration gap = entry.watch.staleness(); gap > kLongestGap) {
      return fail(Fault::Unavailable, "{} has not been watched for {}", entry.path,
                  formatDuration(gap));
    }
  }
  return {};
}

}  // namespace postern::tenant::sync
