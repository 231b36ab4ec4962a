#include "kube/cache/collection.h"

#include <utility>

#include "base/crypto.h"
#include "base/encoding.h"

namespace postern::kube::cache {

std::string digestOfItem(std::string_view item) { return fromHex(sha256(item)).value(); }

size_t ItemPool::memoryOf(const Item& item) {
  constexpr size_t kContainers = 320;
  return kContainers + item.bytes.size();
}

SharedItem ItemPool::share(Object object) {
  std::string digest = digestOfItem(object.bytes);
  // An answer's body may be the very bytes of an item, which has a key.
  if (object.key.empty()) digest = digestOfItem(digest);
  std::weak_ptr<const Item>& place = items_[digest];
  if (SharedItem held = place.lock()) return held;
  const auto release = [this](const Item* item) {
    const std::unique_ptr<const Item> owned(item);
    memory_ -= memoryOf(*item);
    items_.erase(item->digest);
  };
  SharedItem item(new Item{std::move(object), std::move(digest)}, release);
  memory_ += memoryOf(*item);
  place = item;
  return item;
}

void Collection::apply(ItemPool& pool, Event event) {
  const std::string key = event.document.object.key;
  if (event.verb == "DELETED") {
    items.erase(key);
  } else if (event.verb != "BOOKMARK") {
    items[key] = pool.share(std::move(event.document.object));
  }
}

}  // namespace postern::kube::cache
