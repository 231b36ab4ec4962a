#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "net/stream.h"

// RFC 9297's capsules, which frame all that a packet stream carries. docs/reference/protocol.md has
// the rules.
namespace postern::podnet {

struct Capsule {
  // Other types are skipped, so that a later release can add some.
  static constexpr uint64_t kDatagram = 0x00;
  static constexpr uint64_t kMessage = 0x3f;
  // Postern writes the type in one byte, and the length in four.
  static constexpr size_t kHeadSize = 5;
  // The largest IPv6 packet, with all that comes before it.
  static constexpr size_t kLargest = 65'535 + 64;

  static Bytes of(uint64_t type, std::string_view value);
  // For a value that is already in place, behind room for the head.
  static Capsule around(uint64_t type, std::span<char> whole);

  uint64_t type;
  std::string_view whole;
  std::string_view value;
  Bytes* buffer = nullptr;  // If not null, it holds just this capsule, and may be moved from.
};

// Finds the capsules in a stream's input. It copies only those that span two reads.
class CapsuleReader {
 public:
  // Takes one off the front, which is good until the next call. Nothing if `input` is used up
  // first.
  Result<std::optional<Capsule>> next(std::string_view& input);

 private:
  Bytes partial_;
  bool isPartialWhole_ = false;
};

// Gives each capsule to `take` until the source ends, and calls `flush` after each read's last.
Task<Result<>> readCapsules(
    Source& source, std::function<Result<>(const Capsule&)> take,
    std::function<void()> flush = [] {});

}  // namespace postern::podnet
