#include "api_cache/node/store.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "api_cache/objects.h"
#include "base/log.h"
#include "base/text.h"

namespace postern::api_cache {
namespace {

constexpr size_t kMostEntries = 8192;
// With the containers that hold them.
constexpr size_t kMemoryOfEntry = 384;

// What the names of saved values begin with.
constexpr char kSavedEntry = 'e';
constexpr char kSavedItem = 'i';

enum SavedItemField : uint8_t { ItemKey = 1, ItemVersion, ItemBytes };
enum SavedEntryField : uint8_t {
  Status = 1,
  ContentType,
  ApiVersion,
  Kind,
  Version,
  LifetimeSeconds,
  ItemDigest
};

std::string encodeItem(const Item& item) {
  using protobuf::field;
  return field(ItemKey, item.key) + field(ItemVersion, std::to_string(item.version)) +
         field(ItemBytes, item.bytes);
}

Object decodeItem(std::string_view text) {
  using protobuf::at;
  return {std::string(at(text, {ItemKey})),
          parseNumber<uint64_t>(at(text, {ItemVersion})).value_or(0),
          std::string(at(text, {ItemBytes}))};
}

std::string encodeEntry(const Entry& entry) {
  using protobuf::field;
  std::string text =
      field(Status, std::to_string(entry.status)) +
      field(ContentType, entry.isCollection() ? contentTypeOf(entry.collection.type.encoding)
                                              : entry.contentType) +
      field(ApiVersion, entry.collection.type.apiVersion) +
      field(Kind, entry.collection.type.kind) +
      field(Version, std::to_string(entry.collection.version)) +
      field(LifetimeSeconds, std::to_string(entry.lifetime / 1s));
  for (const auto& [key, item] : entry.collection.items) text += field(ItemDigest, item->digest);
  return text;
}

std::optional<Entry> decodeEntry(std::string_view text,
                                 const std::map<std::string_view, SharedItem>& items) {
  using protobuf::at;
  const auto status = parseNumber<int>(at(text, {Status}));
  if (!status) return std::nullopt;
  Entry entry{.status = *status,
              .contentType = std::string(at(text, {ContentType})),
              .collection = {{encodingOf(at(text, {ContentType})).value_or(Encoding::Json),
                              std::string(at(text, {ApiVersion})), std::string(at(text, {Kind}))},
                             parseNumber<uint64_t>(at(text, {Version})).value_or(0)},
              .lifetime = parseNumber<uint32_t>(at(text, {LifetimeSeconds})).value_or(0) * 1s};
  for (const std::string_view digest : protobuf::allOf(text, ItemDigest)) {
    const auto found = items.find(digest);
    if (found == items.end()) return std::nullopt;
    entry.collection.items[found->second->key] = found->second;
  }
  if (!entry.isCollection() && entry.collection.items.size() != 1) return std::nullopt;
  return entry;
}

}  // namespace

Entry* Store::find(const std::string& key) {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return nullptr;
  found->second.unused = {};
  return &found->second;
}

void Store::forEachUnder(std::string_view prefix,
                         const std::function<void(std::string_view, Entry&)>& visit) {
  for (auto next = entries_.lower_bound(prefix);
       next != entries_.end() && next->first.starts_with(prefix); ++next) {
    visit(next->first, next->second);
  }
}

std::vector<SharedItem> Store::itemsOf(std::string_view resource) {
  std::vector<SharedItem> items;
  forEachUnder(resource, [&](std::string_view, const Entry& entry) {
    if (!entry.isCollection() || entry.collection.type.encoding != Encoding::Protobuf) return;
    for (const auto& [key, item] : entry.collection.items) items.push_back(item);
  });
  std::ranges::sort(items, {},
                    [](const SharedItem& item) { return std::tie(item->key, item->digest); });
  items.erase(std::ranges::unique(items).begin(), items.end());
  if (items.size() > kMostHeldItems) items.resize(kMostHeldItems);
  return items;
}

void Store::put(const std::string& key, Entry entry) {
  Entry& place = entries_[key];
  entry.watches = place.watches;
  // The kubelet asks the same things again and again, and flash wears out.
  const bool isSame =
      place.status == entry.status && place.collection.items == entry.collection.items &&
      place.collection.type == entry.collection.type && place.contentType == entry.contentType;
  place = std::move(entry);
  if (!isSame) noteChange(key);
}

void Store::noteChange(const std::string& key) {
  if (isSaved_) changed_.insert(key);
  makeRoom();
  onChange();
}

void Store::erase(const std::string& key) {
  if (!entries_.contains(key)) return;
  if (isSaved_) changed_.insert(key);
  entries_.erase(key);
  onChange();
}

void Store::clear() {
  entries_.clear();
  forgetWhatIsSaved();
}

void Store::age(Duration time) {
  std::vector<std::string> expired;
  for (auto& [key, entry] : entries_) {
    entry.unused = entry.watches > 0 ? Duration() : entry.unused + time;
    if (entry.lifetime > 0s && entry.unused > entry.lifetime) expired.push_back(key);
  }
  for (const std::string& key : expired) erase(key);
}

size_t Store::memory() const {
  size_t bytes = pool_.memory();
  for (const auto& [key, entry] : entries_)
    bytes += kMemoryOfEntry + key.size() +
             entry.collection.items.size() * Collection::kMemoryOfReference;
  return bytes;
}

size_t Store::bytesInEntries() const {
  std::set<const Item*> counted;
  size_t bytes = memory() - pool_.memory();
  for (const auto& [key, entry] : entries_) {
    for (const auto& [name, item] : entry.collection.items) {
      if (counted.insert(item.get()).second) bytes += ItemPool::memoryOf(*item);
    }
  }
  return bytes;
}

// What has long been of no use goes first, then pods' entries, and last what the node needs in
// order to start. Items of lists that are still on their way are no reason.
void Store::makeRoom() {
  const auto isFull = [this] {
    return entries_.size() > kMostEntries || (memory() > limit_ && bytesInEntries() > limit_);
  };
  const auto rank = [](const auto& one) {
    const auto& [key, entry] = one;
    const bool expires = entry.lifetime > 0s && entry.watches == 0;
    return std::tuple(expires && entry.unused >= 2h, key.contains("\npod "), expires, entry.unused,
                      entry.collection.items.size());
  };
  while (isFull()) {
    const auto worst = std::ranges::max_element(entries_, {}, rank);
    const std::string key = worst->first;
    if (!std::get<0>(rank(*worst)) && !std::get<1>(rank(*worst))) {
      log::warning("the API cache is full, and forgets the node's own {}",
                   printable(splitAt(key, ' ').front()));
    }
    erase(key);
  }
}

void Store::load(const std::map<std::string, std::string>& saved) {
  std::map<std::string_view, SharedItem> items;
  for (const auto& [name, value] : saved) {
    if (!name.starts_with(kSavedItem)) continue;
    SharedItem item = pool_.share(decodeItem(value));
    savedItems_.insert(name.substr(1));
    if (item->digest == name.substr(1)) items[item->digest] = item;
  }
  for (const auto& [name, value] : saved) {
    if (!name.starts_with(kSavedEntry)) continue;
    if (std::optional<Entry> entry = decodeEntry(value, items)) {
      entries_[name.substr(1)] = *std::move(entry);
    } else {
      changed_.insert(name.substr(1));
    }
  }
}

Store::Changes Store::takeChanges() {
  Changes changes;
  for (const std::string& key : std::exchange(changed_, {})) {
    std::optional<std::string>& value = changes[kSavedEntry + key];
    const auto found = entries_.find(key);
    if (found == entries_.end()) continue;
    value = encodeEntry(found->second);
    for (const auto& [name, item] : found->second.collection.items) {
      if (savedItems_.insert(item->digest).second)
        changes[kSavedItem + item->digest] = encodeItem(*item);
    }
  }
  std::erase_if(savedItems_, [&](const std::string& digest) {
    return !pool_.holds(digest) && changes.try_emplace(kSavedItem + digest).second;
  });
  return changes;
}

void Store::forgetWhatIsSaved() {
  savedItems_.clear();
  changed_.clear();
  for (const auto& [key, entry] : entries_) changed_.insert(key);
}

}  // namespace postern::api_cache
