#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "async/helper_pool.h"
#include "fleet/histories.h"

namespace postern::fleet {

// Keeps the histories in an SQLite file, a second behind. A server runs without it if the disk
// fails. docs/reference/storage.md has the format.
class HistoryFile {
 public:
  HistoryFile(std::string path, Histories& histories);
  ~HistoryFile();

  // Before any tunnel is noted.
  Task<> load();
  Task<> keepSaving();
  Task<Result<>> save();

 private:
  class Database;
  using Changes = std::map<std::string, std::optional<std::string>>;

  Histories& histories_;
  Histories::Cursor saved_;
  Changes unsaved_;
  std::shared_ptr<Database> database_;
  HelperPool disk_{"writes of the nodes' histories", 1, 4};
};

}  // namespace postern::fleet
