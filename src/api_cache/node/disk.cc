#include "api_cache/node/disk.h"

#include <unistd.h>

#include <tuple>
#include <utility>

#include "api_cache/objects.h"
#include "base/crypto.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

namespace postern::api_cache {
namespace {

constexpr int kDiskFormat = 1;
constexpr auto kBlobs = sqlite::Connection::Values::Blobs;

}  // namespace

Disk::Disk(std::string path, std::string_view secret)
    : path_(std::move(path)),
      namesKey_(hmacBytes("SHA256", secret, "postern API cache names")),
      valuesKey_(hmacBytes("SHA256", secret, "postern API cache values")) {}

Result<> Disk::open() {
  if (database_) return {};
  if (!pathExists(path_)) TRY(writeFile(path_, ""));
  TRY_ASSIGN(sqlite::Connection database, sqlite::Connection::open(path_));
  TRY_ASSIGN(const auto format, database.run("PRAGMA user_version"));
  if (parseNumber<int>(format.at(0).at(0)) > kDiskFormat)
    return fail(Fault::Invalid, "{} was written by a newer Postern; remove it", path_);
  TRY(database.run("PRAGMA synchronous = FULL"));
  TRY(database.run("PRAGMA cache_size = 64"));  // All is in memory already.
  TRY(database.run("CREATE TABLE IF NOT EXISTS sealed (id BLOB PRIMARY KEY, value BLOB NOT NULL)"));
  if (format[0][0] == "0") TRY(database.run(fmt::format("PRAGMA user_version = {}", kDiskFormat)));
  database_ = std::move(database);
  return {};
}

Result<Disk::Values> Disk::load() {
  const Result<> opened = open();
  const auto rows =
      opened ? database_.value().run("SELECT id, value FROM sealed") : fail(opened.error());
  if (!rows && rows.error().fault == Fault::Invalid) return fail(rows.error());
  Values values;
  size_t unreadable = rows ? 0 : 1;
  for (const sqlite::Row& row : rows ? *rows : std::vector<sqlite::Row>()) {
    const std::optional<std::string> plain = unseal(valuesKey_, row[1], row[0]);
    if (plain) values.emplace(protobuf::at(*plain, {1}), protobuf::at(*plain, {2}));
    if (!plain) ++unreadable;
  }
  if (unreadable == 0) return values;
  log::warning("{}; the API cache goes on with {} values",
               rows ? path_ + " is damaged in part, or has another key" : rows.error().message,
               values.size());
  std::ignore = save({values.begin(), values.end()}, /*afresh=*/true);
  return values;
}

Result<> Disk::save(const Store::Changes& changes, bool afresh) {
  const auto attempt = [&]() -> Result<> {
    TRY(open());
    TRY(database_->run("BEGIN IMMEDIATE"));
    if (afresh) TRY(database_->run("DELETE FROM sealed"));
    TRY(write(changes));
    TRY(database_->run("COMMIT"));
    return {};
  };
  Result<> saved = attempt();
  if (saved) return saved;
  close();  // That rolls it back.
  // A damaged file takes no writes, and on a full disk there is no room for two states.
  if (!afresh) return saved;
  wipe();
  saved = attempt();
  if (!saved) close();
  return saved;
}

Result<> Disk::write(const Store::Changes& changes) {
  sqlite::Connection& database = database_.value();
  for (const auto& [name, value] : changes) {
    const std::string id = hmacBytes("SHA256", namesKey_, name);
    if (!value) {
      TRY(database.run("DELETE FROM sealed WHERE id = ?", {id}, kBlobs));
      continue;
    }
    const std::string plain = protobuf::field(1, name) + protobuf::field(2, *value);
    TRY(database.run("REPLACE INTO sealed VALUES (?, ?)", {id, seal(valuesKey_, plain, id)},
                     kBlobs));
  }
  return {};
}

void Disk::wipe() {
  close();
  for (const char* suffix : {"", "-journal"}) ::unlink((path_ + suffix).c_str());
}

}  // namespace postern::api_cache
