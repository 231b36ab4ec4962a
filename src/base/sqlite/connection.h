#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"

struct sqlite3;

namespace postern::sqlite {

using Row = std::vector<std::string>;

// Used by one thread at a time. Every call blocks.
class Connection {
 public:
  enum class Values : uint8_t { Texts, Blobs };

  // The file must be there, if only empty, since SQLite would make one that others can read.
  static Result<Connection> open(std::string path);

  // One statement. An error is Fault::Unavailable.
  Result<std::vector<Row>> run(const std::string& sql, const Row& values = {},
                               Values kind = Values::Texts);
  [[nodiscard]] int rowsChanged() const;

 private:
  Connection(std::string path, sqlite3* handle);

  [[nodiscard]] std::unexpected<Error> failure() const;

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

// Whether the file itself is at fault, and not a full disk or a lock.
bool isDamage(const Error& error);

}  // namespace postern::sqlite
