#pragma once

#include <list>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/time.h"

namespace postern {

// Holds values that weigh at most `capacity` together, each for `lifetime` from when it was put.
// All live equally long, so the oldest is always the first to go.
template <typename Value>
class ExpiringCache {
 public:
  ExpiringCache(size_t capacity, Duration lifetime) : capacity_(capacity), lifetime_(lifetime) {}

  // Null if there is none. Good until the next call.
  const Value* find(std::string_view key, Clock::time_point now) {
    while (!byAge_.empty() && byAge_.front().expiry <= now) erase(byAge_.begin());
    const auto found = byKey_.find(key);
    return found != byKey_.end() ? &found->second->value : nullptr;
  }

  // Where someone else chooses the value's size, its weight should be its bytes.
  void put(std::string key, Value value, Clock::time_point now, size_t weight = 1) {
    erase(key);
    if (weight > capacity_) return;
    while (weight_ + weight > capacity_) erase(byAge_.begin());
    weight_ += weight;
    const auto entry =
        byAge_.insert(byAge_.end(), {std::move(key), std::move(value), now + lifetime_, weight});
    byKey_.emplace(entry->key, entry);
  }

  void erase(std::string_view key) {
    if (const auto old = byKey_.find(key); old != byKey_.end()) erase(old->second);
  }

 private:
  struct Entry {
    std::string key;
    Value value;
    Clock::time_point expiry;
    size_t weight;
  };
  using Place = std::list<Entry>::iterator;

  void erase(Place entry) {
    weight_ -= entry->weight;
    byKey_.erase(entry->key);
    byAge_.erase(entry);
  }

  size_t capacity_;
  size_t weight_ = 0;
  Duration lifetime_;
  std::list<Entry> byAge_;
  std::unordered_map<std::string_view, Place> byKey_;
};

}  // namespace postern
