#include "net/http/huffman.h"

#include <array>
#include <cstddef>
#include <cstdint>

namespace postern::http {
namespace {

constexpr size_t kLongestCode = 30;

// Of each byte's code, from RFC 7541, appendix B. The code is canonical, so these define it.
constexpr std::array<uint8_t, 256> kCodeLengths{
    13, 23, 28, 28, 28, 28, 28, 28, 28, 24, 30, 28, 28, 30, 28, 28, 28, 28, 28, 28, 28, 28, 30, 28,
    28, 28, 28, 28, 28, 28, 28, 28, 6,  10, 10, 12, 13, 6,  8,  11, 10, 10, 8,  11, 8,  6,  6,  6,
    5,  5,  5,  6,  6,  6,  6,  6,  6,  6,  7,  8,  15, 6,  12, 10, 13, 6,  7,  7,  7,  7,  7,  7,
    7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  8,  7,  8,  13, 19, 13, 14, 6,
    15, 5,  6,  5,  6,  5,  6,  6,  6,  5,  7,  7,  6,  6,  6,  5,  6,  7,  6,  5,  5,  6,  7,  7,
    7,  7,  7,  15, 11, 14, 13, 28, 20, 22, 20, 20, 22, 22, 22, 23, 22, 23, 23, 23, 23, 23, 24, 23,
    24, 24, 22, 23, 24, 23, 23, 23, 23, 21, 22, 23, 22, 23, 23, 24, 22, 21, 20, 22, 22, 23, 23, 21,
    23, 22, 22, 24, 21, 22, 23, 23, 21, 21, 22, 21, 23, 22, 23, 23, 20, 22, 22, 22, 23, 22, 22, 23,
    26, 26, 20, 19, 22, 23, 22, 25, 26, 26, 26, 27, 27, 26, 24, 25, 19, 21, 26, 27, 27, 26, 27, 24,
    21, 21, 26, 26, 28, 27, 27, 27, 20, 24, 20, 21, 22, 21, 21, 23, 22, 22, 25, 25, 24, 24, 26, 23,
    26, 27, 26, 26, 27, 27, 27, 27, 27, 28, 27, 27, 27, 27, 27, 26};

// The codes of one length are consecutive numbers, in the order of their bytes.
struct CodeBook {
  struct Run {
    uint32_t firstCode;
    uint16_t firstByte;  // In `bytes`.
    uint16_t count;
  };
  std::array<Run, kLongestCode + 1> runs;  // By length.
  std::array<char, 256> bytes;
};

constexpr CodeBook kCodeBook = [] {
  CodeBook book{};
  uint32_t code = 0;
  uint16_t listed = 0;
  for (size_t length = 1; length <= kLongestCode; ++length) {
    CodeBook::Run& run = book.runs[length] = {code, listed, 0};
    for (size_t byte = 0; byte < kCodeLengths.size(); ++byte) {
      if (kCodeLengths[byte] != length) continue;
      book.bytes[listed++] = static_cast<char>(byte);
      ++run.count;
    }
    code = (code + run.count) * 2;
  }
  return book;
}();

}  // namespace

std::optional<std::string> decodeHuffman(std::string_view encoded) {
  std::string text;
  uint32_t code = 0;
  size_t length = 0;
  for (const char byte : encoded) {
    for (int bit = 7; bit >= 0; --bit) {
      code = code * 2 + ((static_cast<uint8_t>(byte) >> bit) & 1U);
      const CodeBook::Run& run = kCodeBook.runs[++length];
      if (const uint32_t place = code - run.firstCode; place < run.count) {
        text += kCodeBook.bytes[run.firstByte + place];
        code = 0;
        length = 0;
      }
      if (length == kLongestCode) return std::nullopt;
    }
  }
  const bool isPaddedWithOnes = length < 8 && code == (1U << length) - 1;
  return isPaddedWithOnes ? std::optional(std::move(text)) : std::nullopt;
}

}  // namespace postern::http
