#include "fleet/history_file.h"

#include <unistd.h>

#include <tuple>
#include <utility>
#include <vector>

#include "base/file.h"
#include "base/last_failure.h"
#include "base/log.h"
#include "base/sqlite/connection.h"
#include "base/text.h"

namespace postern::fleet {
namespace {

constexpr int kHistoryFormat = 1;
constexpr size_t kRowsAtOnce = 512;
constexpr Duration kBetweenSaves = 1s;

}  // namespace

// On the helper thread.
class HistoryFile::Database {
 public:
  explicit Database(std::string path) : path_(std::move(path)) {}

  Result<std::vector<sqlite::Row>> rowsAfter(const std::string& key) {
    TRY(open());
    return connection_.value().run(
        fmt::format("SELECT key, line FROM history WHERE key > ? ORDER BY key LIMIT {}",
                    kRowsAtOnce),
        {key});
  }

  Result<> write(const Changes& changes) {
    const Result<> written = writeAll(changes);
    if (!written) connection_.reset();  // That rolls it back.
    return written;
  }

  Result<> remove() {
    connection_.reset();
    for (const char* suffix : {"", "-wal", "-shm"}) ::unlink((path_ + suffix).c_str());
    return {};
  }

 private:
  Result<> open() {
    if (connection_) return {};
    TRY(makeFolders(parentOf(path_)));
    if (!pathExists(path_)) TRY(writeFile(path_, ""));
    TRY_ASSIGN(sqlite::Connection file, sqlite::Connection::open(path_));
    TRY_ASSIGN(const auto format, file.run("PRAGMA user_version"));
    const int found = parseNumber<int>(format.at(0).at(0)).value_or(0);
    if (found > kHistoryFormat)
      return fail(Fault::Invalid, "{} was written by a newer Postern", path_);
    // A loss of power may cost the last seconds, and in return no write waits for the disk.
    for (const char* statement :
         {"PRAGMA journal_mode = WAL", "PRAGMA synchronous = NORMAL", "PRAGMA cache_size = 64",
          "CREATE TABLE IF NOT EXISTS history (key TEXT PRIMARY KEY, line TEXT NOT NULL)"}) {
      TRY(file.run(statement));
    }
    if (found != kHistoryFormat)
      TRY(file.run(fmt::format("PRAGMA user_version = {}", kHistoryFormat)));
    connection_ = std::move(file);
    return {};
  }

  Result<> writeAll(const Changes& changes) {
    TRY(open());
    sqlite::Connection& file = connection_.value();
    TRY(file.run("BEGIN IMMEDIATE"));
    for (const auto& [key, line] : changes) {
      TRY(line ? file.run("REPLACE INTO history VALUES (?, ?)", {key, *line})
               : file.run("DELETE FROM history WHERE key = ?", {key}));
    }
    TRY(file.run("COMMIT"));
    return {};
  }

  std::string path_;
  std::optional<sqlite::Connection> connection_;
};

HistoryFile::HistoryFile(std::string path, Histories& histories)
    : histories_(histories), database_(std::make_shared<Database>(std::move(path))) {
  histories_.onForget = [this](const std::string& key) { unsaved_[key] = std::nullopt; };
}

HistoryFile::~HistoryFile() {
  histories_.onForget = [](const std::string&) {};
}

Task<> HistoryFile::load() {
  for (std::string last;;) {
    const auto rows = co_await disk_.run(std::bind_front(&Database::rowsAfter, database_, last));
    if (!rows) {
      log::warning("reading the nodes' histories: {}", rows.error().message);
      // Saving starts a new one with what could be read.
      if (sqlite::isDamage(rows.error()))
        std::ignore = co_await disk_.run(std::bind_front(&Database::remove, database_));
      co_return;
    }
    for (const sqlite::Row& row : *rows)
      histories_.merge(json::parse(row[1]).value_or(nullptr), Histories::From::Disk);
    if (rows->size() < kRowsAtOnce) break;
    last = rows->back()[0];
  }
  saved_.change = histories_.changeCount();
}

Task<> HistoryFile::keepSaving() {
  for (LastFailure failure;; co_await sleepFor(kBetweenSaves)) {
    if (failure.isNew(co_await save()))
      log::warning("saving the nodes' histories: {}", failure.cause());
  }
}

Task<Result<>> HistoryFile::save() {
  for (;;) {
    // What a failed write has left goes first, so a full disk does not gather a copy of all.
    if (unsaved_.empty()) {
      for (Histories::Line& line : histories_.changesAfter(saved_, kRowsAtOnce))
        unsaved_[line.key] = std::move(line.text);
    }
    if (unsaved_.empty()) co_return {};
    const Changes writing = unsaved_;
    CO_TRY(co_await disk_.run(std::bind_front(&Database::write, database_, writing)));
    std::erase_if(unsaved_, [&](const auto& change) {
      const auto written = writing.find(change.first);
      return written != writing.end() && *written == change;
    });
  }
}

}  // namespace postern::fleet
