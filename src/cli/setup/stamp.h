#pragma once

#include <optional>
#include <string>
#include <string_view>

// join knows its own text by a comment before it, and one after it with its digest. So each file
// says for itself whose it is, and no list of files can fall out of step with them.
namespace postern::setup {

// `body` ends with a line break.
std::string stamped(std::string_view body);

// A file that has a stamp.
struct StampedFile {
  // Nothing if join has never written in it.
  static std::optional<StampedFile> parse(std::string_view text);

  // Whether join wrote this, whatever has become of it since.
  [[nodiscard]] bool wasWrittenAs(std::string_view text) const;
  [[nodiscard]] bool isIntact() const { return wasWrittenAs(body); }

  std::string before;
  std::string body;
  std::string after;
  std::string digest;
};

}  // namespace postern::setup
