#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

// Undoes what editors, terminals and web pages do to text on its way into a file.
namespace postern::kube {

// As UTF-8 with no byte-order mark, and with LF for every kind of line end.
Result<std::string> plainText(std::string_view saved);

// The same, with the lines of a Markdown fence around the whole text left empty.
Result<std::string> unfencedText(std::string_view saved);

// A run of spaces and tabs, of their non-breaking kin, and of characters with no width.
struct Blanks {
  static Blanks startOf(std::string_view text);

  size_t size = 0;    // In bytes.
  std::string plain;  // The same in spaces and tabs.
};

// A token without the quotes, blanks and comment lines around it, and on one line if it was
// wrapped. An error never repeats any of it.
Result<std::string> pastedToken(std::string_view saved);

// One that a program gave, or that YAML has already unquoted: only the blanks around it go.
Result<std::string> tokenAsWritten(std::string_view text);

}  // namespace postern::kube
