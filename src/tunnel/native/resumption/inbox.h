#pragma once

#include "base/bytes.h"
#include "tunnel/native/resumption/budget.h"
#include "tunnel/native/resumption/frames.h"

namespace postern::tunnel::native {

// The receiving half of a resumable stream. It drops what it has had before, and holds at most one
// window for its reader. Does no I/O.
class Inbox {
 public:
  // When the sender should hear of what has come.
  enum class Urgency : uint8_t { None, WithOtherFrames, Soon, Now };

  explicit Inbox(Budget& budget) : budget_(budget) {}
  Inbox(const Inbox&) = delete;
  Inbox& operator=(const Inbox&) = delete;
  ~Inbox() { budget_.give(window_ - kFirstWindow); }

  // Counts the part of the payload that is new, and gives it. It must then be added.
  Result<std::string_view> admit(const Frame& data);
  void add(Bytes bytes) { queue_.append(std::move(bytes)); }
  Result<> noteEnd(const Frame& end);
  void noteBlocked(const Frame& blocked);

  [[nodiscard]] bool empty() const { return queue_.empty(); }
  Bytes take();
  // Nobody will read it. The sender gets no more room.
  void discard() { queue_ = {}; }
  [[nodiscard]] bool hasEnded() const { return hasEnded_; }

  [[nodiscard]] Urgency ackUrgency() const;
  Frame takeAck();

 private:
  // The end counts as a byte.
  [[nodiscard]] uint64_t position() const { return received_ + (hasEnded_ ? 1 : 0); }
  [[nodiscard]] bool isReaderBehind() const { return queue_.size() >= window_ / 2; }

  Budget& budget_;
  ByteQueue queue_;
  uint64_t received_ = 0;
  uint64_t taken_ = 0;
  uint64_t acknowledged_ = 0;
  uint64_t limit_ = kFirstWindow;  // As the sender was told.
  // A sender that is blocked before it has not used up the window as it now is, with the reader
  // keeping up.
  uint64_t nextGrowth_ = kFirstWindow;
  uint32_t window_ = kFirstWindow;
  bool hasEnded_ = false;
};

}  // namespace postern::tunnel::native
