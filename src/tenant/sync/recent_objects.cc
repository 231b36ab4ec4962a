#include "tenant/sync/recent_objects.h"

namespace postern::tenant::sync {
namespace {

constexpr size_t kWeightOfEntry = 256;

}  // namespace

void RecentObjects::remember(const ObjectKey& objectKey, const json::Value& object) {
  const uint64_t version = kube::versionOf(object);
  const Entry* known = entries_.find(objectKey.text(), Clock::now());
  if (known != nullptr && known->version >= version) return;
  std::string text = json::serialize(object);
  const size_t weight = text.capacity() + kWeightOfEntry;
  entries_.put(objectKey.text(), {version, std::move(text)}, Clock::now(), weight);
}

void RecentObjects::forget(const ObjectKey& objectKey) { entries_.erase(objectKey.text()); }

void RecentObjects::note(const ObjectKey& objectKey, const json::Value* object) {
  // An item of a list has no kind. After a restore of etcd, its version may have gone back.
  if (object == nullptr || json::at(*object, "/kind").is_null()) return forget(objectKey);
  if (contains(objectKey)) remember(objectKey, *object);
}

bool RecentObjects::contains(const ObjectKey& objectKey) {
  return entries_.find(objectKey.text(), Clock::now()) != nullptr;
}

json::Value RecentObjects::recall(const ObjectKey& objectKey, uint64_t watched) {
  const Entry* known = entries_.find(objectKey.text(), Clock::now());
  if (known == nullptr || known->version < watched) return nullptr;
  return json::parse(known->text).value_or(nullptr);
}

}  // namespace postern::tenant::sync
