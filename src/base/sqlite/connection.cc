#include "base/sqlite/connection.h"

#include <sqlite3.h>

#include <utility>

namespace postern::sqlite {

Connection::Connection(std::string path, sqlite3* handle)
    : path_(std::move(path)), handle_(handle, sqlite3_close) {}

Result<Connection> Connection::open(std::string path) {
  sqlite3* handle = nullptr;
  const int code = sqlite3_open_v2(path.c_str(), &handle, SQLITE_OPEN_READWRITE, nullptr);
  Connection connection(std::move(path), handle);
  if (code != SQLITE_OK) return connection.failure();
  return connection;
}

Result<std::vector<Row>> Connection::run(const std::string& sql, const Row& values, Values kind) {
  sqlite3_stmt* raw = nullptr;
  if (sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &raw, nullptr) != SQLITE_OK)
    return failure();
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement(raw, sqlite3_finalize);
  int index = 0;
  for (const std::string& value : values) {
    const int size = static_cast<int>(value.size());
    if (kind == Values::Blobs) {
      sqlite3_bind_blob(raw, ++index, value.data(), size, nullptr);
    } else {
      sqlite3_bind_text(raw, ++index, value.data(), size, nullptr);
    }
  }
  std::vector<Row> rows;
  int step = SQLITE_ROW;
  while ((step = sqlite3_step(raw)) == SQLITE_ROW) {
    Row& row = rows.emplace_back();
    for (int column = 0; column < sqlite3_column_count(raw); ++column) {
      const auto* bytes = static_cast<const char*>(sqlite3_column_blob(raw, column));
      row.emplace_back(bytes, bytes + sqlite3_column_bytes(raw, column));
    }
  }
  if (step != SQLITE_DONE) return failure();
  return rows;
}

int Connection::rowsChanged() const { return sqlite3_changes(handle_.get()); }

std::unexpected<Error> Connection::failure() const {
  return fail(Fault::Unavailable, "{}: {}", path_, sqlite3_errmsg(handle_.get()));
}

bool isDamage(const Error& error) {
  return error.message.contains(sqlite3_errstr(SQLITE_NOTADB)) ||
         error.message.contains(sqlite3_errstr(SQLITE_CORRUPT));
}

}  // namespace postern::sqlite
