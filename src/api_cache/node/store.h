#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "api_cache/delta.h"
#include "api_cache/objects.h"
#include "base/time.h"

namespace postern::api_cache {

// What one caller was last given for one question: a collection, or else one answer, whose body is
// the one item, with no key.
struct Entry {
  [[nodiscard]] bool isCollection() const { return status == 0; }

  int status = 0;
  std::string contentType;  // Of an answer.
  Collection collection;
  // How long it is kept unused while the link is up. Zero is for ever, and it goes last for room.
  Duration lifetime{};

  // These are not saved.
  Duration unused{};
  size_t watches = 0;
  std::map<std::string, std::string> shown;  // The digests of what Views made of its items.
};

// The cache's memory. Does no I/O.
class Store {
 public:
  // A change for the disk: a value by its name, or none to remove it.
  using Changes = std::map<std::string, std::optional<std::string>>;

  // Unless it `isSaved`, it notes no changes.
  Store(size_t limit, bool isSaved) : limit_(limit), isSaved_(isSaved) {}
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  ItemPool& pool() { return pool_; }

  // Null if there is none. Good until the next change.
  Entry* find(const std::string& key);
  void forEachUnder(std::string_view prefix,
                    const std::function<void(std::string_view key, Entry&)>& visit);
  // Those of every caller's collections of the resource.
  std::vector<SharedItem> itemsOf(std::string_view resource);

  void put(const std::string& key, Entry entry);
  // After a change through find().
  void noteChange(const std::string& key);
  void erase(const std::string& key);
  void clear();
  // That much time has passed with the link up.
  void age(Duration time);

  [[nodiscard]] size_t entryCount() const { return entries_.size(); }
  [[nodiscard]] size_t memory() const;

  // An entry that lacks one of its items is left out.
  void load(const std::map<std::string, std::string>& saved);
  [[nodiscard]] bool hasChanges() const { return !changed_.empty(); }
  // They lead from one whole state to another.
  Changes takeChanges();
  // The next changes are to start from an empty disk.
  void forgetWhatIsSaved();

  std::function<void()> onChange = [] {};

 private:
  void makeRoom();
  [[nodiscard]] size_t bytesInEntries() const;

  size_t limit_;
  bool isSaved_;
  ItemPool pool_;
  std::map<std::string, Entry, std::less<>> entries_;
  std::set<std::string> changed_;
  std::set<std::string> savedItems_;
};

}  // namespace postern::api_cache
