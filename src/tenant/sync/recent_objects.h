#pragma once

#include <cstdint>
#include <string>

#include "base/expiring_cache.h"
#include "tenant/sync/object_key.h"

namespace postern::tenant::sync {

// One side's objects that were synced lately, kept up to date by its watch. A pod's changes come in
// bursts, and most of its jobs then need no read.
class RecentObjects {
 public:
  static constexpr size_t kMostBytes = size_t{4} << 20;
  static constexpr Duration kLifetime = 1min;

  void remember(const ObjectKey& objectKey, const json::Value& object);
  void forget(const ObjectKey& objectKey);
  // From the watch. The object is null if it was deleted.
  void note(const ObjectKey& objectKey, const json::Value* object);
  bool contains(const ObjectKey& objectKey);
  // Null unless it is at least as new as the version that the watch has shown.
  json::Value recall(const ObjectKey& objectKey, uint64_t watched);

 private:
  struct Entry {
    uint64_t version = 0;
    std::string text;  // A third of the size of the value.
  };

  ExpiringCache<Entry> entries_{kMostBytes, kLifetime};
};

}  // namespace postern::tenant::sync
