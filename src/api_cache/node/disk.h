#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "api_cache/node/store.h"
#include "base/sqlite/connection.h"

namespace postern::api_cache {

// Named values in an SQLite file, with names and values encrypted. Every call blocks.
// docs/reference/storage.md has the format.
class Disk {
 public:
  using Values = std::map<std::string, std::string>;

  Disk(std::string path, std::string_view secret);

  // What is damaged, or was written under another key, is left out and removed. It fails only for a
  // file of a newer Postern's, which it leaves as it is.
  Result<Values> load();
  // All or none of them, and durably. With `afresh`, nothing else stays.
  Result<> save(const Store::Changes& changes, bool afresh);
  void close() { database_.reset(); }
  void wipe();

 private:
  Result<> open();
  Result<> write(const Store::Changes& changes);

  std::string path_;
  std::string namesKey_;
  std::string valuesKey_;
  std::optional<sqlite::Connection> database_;
};

}  // namespace postern::api_cache
