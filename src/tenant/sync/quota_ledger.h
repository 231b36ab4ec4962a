#pragma once

#include <deque>
#include <map>
#include <utility>

#include "base/time.h"
#include "tenant/quota.h"
#include "tenant/sync/object_key.h"

namespace postern::tenant::sync {

// What a tenant takes of its quota, in all its namespaces together. An object counts from when it
// is admitted, and not only once the host's watch shows its copy. Keys are the host's.
class QuotaLedger {
 public:
  // For an object's write to end, and its copy to follow.
  static constexpr Duration kLongestPromise = 10s;

  explicit QuotaLedger(Amounts quota) : quota_(std::move(quota)) {}

  // The copy is null if it is gone. True if the use has changed.
  bool note(const ObjectKey& onHost, const json::Value* copy);
  // Fault::Forbidden if the copy would take more than it does, and than is left.
  Result<> check(const ObjectKey& onHost, const json::Value& draft);
  // Counts it until the watch shows as much, or for kLongestPromise.
  void promise(const ObjectKey& onHost, const json::Value& draft);
  void withdraw(const ObjectKey& onHost) { replace(onHost, {entryOf(onHost).seen}); }

  // "1500m of 4", by resource.
  [[nodiscard]] kube::Labels describe() const;

 private:
  struct Entry {
    Amounts seen;
    Amounts promised;
    Clock::time_point promisedUntil;
  };

  [[nodiscard]] Amounts countedOf(const ObjectKey& onHost, const json::Value& object) const;
  static Amounts heldBy(const Entry& entry);
  void replace(const ObjectKey& onHost, Entry entry);
  [[nodiscard]] Entry entryOf(const ObjectKey& onHost) const;
  void expirePromises();

  Amounts quota_;
  Amounts used_;
  std::map<ObjectKey, Entry> entries_;
  std::deque<std::pair<Clock::time_point, ObjectKey>> promises_;
};

}  // namespace postern::tenant::sync
