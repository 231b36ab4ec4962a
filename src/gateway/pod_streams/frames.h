#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/bytes.h"

// The little that the gateway reads of an `exec` or `attach`: where frames begin, and which of them
// are pings, the command's exit status, or the close. Does no I/O.
namespace postern::gateway::pod_streams {

enum class Framing : uint8_t { WebSocket, Spdy };

// Cuts one direction of a connection at its frames' ends, and changes no byte. An unfinished frame
// is held back, so that another can still be sent in its place.
class FrameSplitter {
 public:
  // A larger frame is passed on as it comes. Kubernetes' hold 32 KiB.
  static constexpr size_t kLargestHeld = size_t{64} * 1024;

  enum class Kind : uint8_t { Other, Ping, Status, Close };
  // One frame, or any number that are Other.
  struct Piece {
    Kind kind;
    Bytes bytes;
  };

  explicit FrameSplitter(Framing framing) : framing_(framing) {}

  // Only once next() has given nothing.
  void feed(Bytes input) { input_ = std::move(input); }
  std::optional<Piece> next();
  Bytes takeUnfinished() { return std::move(held_); }

  // Whether a ping's answer could follow what has been given.
  [[nodiscard]] bool isBetweenFrames() const { return passing_ == 0; }
  // Likewise for a message.
  [[nodiscard]] bool isBetweenMessages() const { return passing_ == 0 && !isInMessage_; }

 private:
  struct Frame {
    uint64_t size;
    Kind kind = Kind::Other;
    std::optional<bool> leavesMessageOpen;
  };

  // Nothing until enough of it has come.
  static std::optional<Frame> measureWebSocket(std::string_view bytes);
  static std::optional<Frame> measureSpdy(std::string_view bytes);
  // Nothing unless it is whole, or too large to hold.
  [[nodiscard]] std::optional<Frame> frameAt(std::string_view bytes) const;
  [[nodiscard]] std::optional<Frame> measure(std::string_view bytes) const;
  void pass(const Frame& frame, size_t available);
  std::optional<Piece> finishHeld();
  Bytes takeInput(size_t count);

  Framing framing_;
  Bytes input_;
  Bytes held_;
  uint64_t passing_ = 0;  // What is left of a frame that is too large to hold.
  bool isInMessage_ = false;
};

// The server's answer to a client's whole ping frame.
Bytes answerToPing(Framing framing, Bytes ping);
// The server's frame that gives a Status object as the command's outcome.
Bytes statusFrame(Framing framing, std::string_view status);

}  // namespace postern::gateway::pod_streams
