#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/bytes.h"
#include "base/error.h"

// What the two ends of a resumable stream send each other, inside a CONNECT. A relay passes it on
// unread. docs/reference/protocol.md has the rules.
namespace postern::tunnel::native {

struct Frame {
  enum class Type : uint8_t { Data, End, Ack, Blocked, Reset };
  static constexpr size_t kHeaderSize = 13;

  void appendHeaderTo(Bytes& bytes) const;

  Type type;
  uint64_t offset = 0;       // In the sender's direction, or for an Ack in the other.
  uint32_t count = 0;        // The size of Data, or the room that an Ack grants.
  std::string_view payload;  // As it is read.
};

// Finds the frames in one leg's input. It holds no payload: Data comes in pieces as it arrives.
class FrameReader {
 public:
  // Takes a frame or a piece off the front. Nothing if `input` is used up first.
  Result<std::optional<Frame>> next(std::string_view& input);

 private:
  std::array<char, Frame::kHeaderSize> header_{};
  uint8_t headerSize_ = 0;
  uint32_t payloadLeft_ = 0;
  uint64_t payloadOffset_ = 0;
};

}  // namespace postern::tunnel::native
