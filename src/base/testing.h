#pragma once

// For tests alone.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <ostream>
#include <string>

#include "base/address.h"
#include "base/error.h"

namespace postern {

// NOLINTBEGIN(readability-identifier-naming): these are in GoogleTest's style.
inline void PrintTo(const Ip& address, std::ostream* out) { *out << address.text(); }

template <typename T>
void PrintTo(const Result<T>& result, std::ostream* out) {
  *out << (result ? "a success" : "the error \"" + result.error().message + "\"");
}

MATCHER(Succeeds, "") { return arg.has_value(); }

MATCHER_P2(Fails, fault, words, "") {
  return !arg && arg.error().fault == fault && arg.error().message.contains(words);
}
// NOLINTEND(readability-identifier-naming)

inline Ip ip(std::string_view text) { return Ip::parse(text).value(); }
inline Cidr cidr(std::string_view text) { return Cidr::parse(text).value(); }
inline HostPort hostPort(std::string_view text) { return HostPort::parse(text).value(); }

class TemporaryFolder {
 public:
  TemporaryFolder() : path_(testing::TempDir() + "postern-XXXXXX") {
    EXPECT_NE(::mkdtemp(path_.data()), nullptr);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] std::string operator/(std::string_view name) const {
    return fmt::format("{}/{}", path_, name);
  }

 private:
  std::string path_;
};

}  // namespace postern
