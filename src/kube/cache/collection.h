#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "kube/cache/wire.h"

// kube/cache/ is the list-and-watch store of both the agent's API cache and the server's shared
// watches. It keeps objects as the bytes that the API server sent, in JSON or protobuf, so it needs
// no schema and passes on what it does not know. It does no I/O.
namespace postern::kube::cache {

// SHA-256.
std::string digestOfItem(std::string_view item);

struct Item : Object {
  std::string digest;
};
using SharedItem = std::shared_ptr<const Item>;

// Holds each object once, however many collections have it. For one thread.
class ItemPool {
 public:
  ItemPool() = default;
  ItemPool(const ItemPool&) = delete;
  ItemPool& operator=(const ItemPool&) = delete;

  // The result must not outlive the pool.
  SharedItem share(Object object);
  [[nodiscard]] bool holds(const std::string& digest) const { return items_.contains(digest); }

  [[nodiscard]] size_t memory() const { return memory_; }
  static size_t memoryOf(const Item& item);

 private:
  std::map<std::string, std::weak_ptr<const Item>> items_;  // By digest.
  size_t memory_ = 0;
};

// What a list gave, and the events since then have made of it.
struct Collection {
  static constexpr size_t kMemoryOfReference = 128;

  // It leaves the version to the caller, who knows whether the event follows on from it.
  void apply(ItemPool& pool, Event event);

  Type type;
  uint64_t version = 0;
  std::map<std::string, SharedItem> items;  // By key, which is the API server's order too.
};

}  // namespace postern::kube::cache
