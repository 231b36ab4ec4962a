#include <algorithm>
#include <filesystem>
#include <optional>
#include <vector>

#include "async/helper_pool.h"
#include "base/file.h"
#include "base/sqlite/connection.h"
#include "base/text.h"
#include "store/backend.h"
#include "store/sqlite_names.h"

namespace postern::store {
namespace {

constexpr int kSchemaVersion = 1;

using sqlite::Row;

// Used by one thread at a time.
class Database {
 public:
  explicit Database(std::string path) : path_(std::move(path)) {}

  // The file gets its name only once it is whole, so one without a schema has been damaged.
  static Result<> create(const std::string& path) {
    // SQLite would replay the log of an earlier database into this one.
    for (const char* suffix : {"-wal", "-shm"}) ::unlink((path + suffix).c_str());
    const std::string draft = path + ".new";
    // SQLite would let others read it. Its journal takes the same mode.
    TRY(writeFile(draft, ""));
    {
      Database database(draft);
      TRY(database.connect());
      TRY(
          database.run("CREATE TABLE nodes (name TEXT PRIMARY KEY, version INTEGER NOT NULL, "
                       "password_hash TEXT NOT NULL, record TEXT NOT NULL)"));
      TRY(database.run(fmt::format("PRAGMA user_version = {}", kSchemaVersion)));
      TRY(database.run("PRAGMA journal_mode = WAL"));
    }
    TRY_ASSIGN(const std::string contents, readFile(draft));
    ::unlink(draft.c_str());
    return writeFile(path, contents);
  }

  // Writes nothing to a file that it cannot use.
  Result<> open() {
    const auto damaged =
        fail(Fault::Internal, "{} is damaged; restore it from a backup, or move it away", path_);
    // SQLite would take an empty file for a new database, and delete its journal.
    std::error_code ignored;
    if (std::filesystem::file_size(path_, ignored) == 0) return damaged;
    TRY(connect());
    TRY_ASSIGN(const auto check, run("PRAGMA quick_check(1)"));
    TRY_ASSIGN(const auto schema, run("PRAGMA user_version"));
    const int version = parseNumber<int>(schema.at(0).at(0)).value_or(0);
    if (version > kSchemaVersion) {
      return fail(Fault::Internal, "{} was written by a newer Postern", path_);
    }
    if (check.at(0).at(0) != "ok" || version != kSchemaVersion) return damaged;
    TRY(run("PRAGMA synchronous = FULL"));
    TRY(run("PRAGMA cache_size = 32"));  // The records are in memory already.
    return {};
  }

  Result<std::vector<NodeRecord>> select(std::string_view condition = "", const Row& values = {}) {
    TRY_ASSIGN(
        const auto rows,
        run(fmt::format("SELECT name, version, password_hash, record FROM nodes {}", condition),
            values));
    std::vector<NodeRecord> records;
    for (const Row& row : rows) {
      auto record = NodeRecord::decode(row[0], row[3]);
      if (!record) return record.error().within("{}", path_);
      record->version = parseNumber<uint64_t>(row[1]).value_or(0);
      record->passwordHash = row[2];
      records.push_back(*std::move(record));
    }
    return records;
  }

  Result<std::vector<std::string>> names() {
    TRY_ASSIGN(const auto rows, run("SELECT name FROM nodes ORDER BY name"));
    std::vector<std::string> all;
    all.reserve(rows.size());
    for (const Row& row : rows) all.push_back(row[0]);
    return all;
  }

  // A statement that must change one row.
  Result<> change(const std::string& sql, const Row& values) {
    TRY(run(sql, values));
    if (connection_.value().rowsChanged() == 1) return {};
    return fail(Fault::Conflict, "the record was changed meanwhile");
  }

 private:
  Result<> connect() {
    TRY_ASSIGN(connection_, sqlite::Connection::open(path_));
    return {};
  }

  Result<std::vector<Row>> run(const std::string& sql, const Row& values = {}) {
    return connection_.value().run(sql, values);
  }

  std::string path_;
  std::optional<sqlite::Connection> connection_;
};

class SqliteBackend final : public NodeBackend {
 public:
  explicit SqliteBackend(std::string path) : database_(std::move(path)) {}

  Result<> open() {
    TRY(database_.open());
    TRY_ASSIGN(initial_, database_.select());
    for (const NodeRecord& record : initial_) lastVersion_ = std::max(lastVersion_, record.version);
    return {};
  }

  Task<Result<std::optional<NodeRecord>>> get(std::string name) override {
    return disk_.run([this, name]() -> Result<std::optional<NodeRecord>> {
      TRY_ASSIGN(auto found, database_.select("WHERE name = ?", {name}));
      if (found.empty()) return std::nullopt;
      return std::move(found.front());
    });
  }

  Task<Result<uint64_t>> put(NodeRecord record) override {
    return disk_.run([this, record]() -> Result<uint64_t> {
      TRY(database_.change(
          "INSERT INTO nodes SELECT ?1, ?2, ?3, ?4 "
          "WHERE coalesce((SELECT version FROM nodes WHERE name = ?1), 0) = CAST(?5 AS INTEGER) "
          "ON CONFLICT (name) DO UPDATE SET version = ?2, password_hash = ?3, record = ?4",
          {record.name, std::to_string(lastVersion_ + 1), record.passwordHash, record.encode(),
           std::to_string(record.version)}));
      return ++lastVersion_;
    });
  }

  Task<Result<>> remove(NodeRecord record) override {
    return disk_.run([this, record] {
      return database_.change("DELETE FROM nodes WHERE name = ? AND version = ?",
                              {record.name, std::to_string(record.version)});
    });
  }

  // There is no other writer: the server locks its data directory.
  Task<> follow(Observer observer) override {
    for (const NodeRecord& record : std::exchange(initial_, {})) {
      observer.changed(record.name, record, record.version);
    }
    observer.loaded();
    co_return;
  }

 private:
  Database database_;
  std::vector<NodeRecord> initial_;
  uint64_t lastVersion_ = 0;
  HelperPool disk_{"reads and writes of node records", 1, 4096};
};

}  // namespace

Result<std::unique_ptr<NodeBackend>> openSqlite(const std::string& path) {
  if (!pathExists(path)) TRY(Database::create(path));
  auto backend = std::make_unique<SqliteBackend>(path);
  TRY(backend->open());
  return backend;
}

Result<std::vector<std::string>> namesInSqlite(const std::string& path) {
  if (!pathExists(path)) return {};
  Database database(path);
  TRY(database.open());
  return database.names();
}

}  // namespace postern::store
