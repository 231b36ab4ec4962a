#pragma once

#include "base/bytes.h"
#include "tunnel/native/resumption/budget.h"
#include "tunnel/native/resumption/frames.h"

namespace postern::tunnel::native {

// The sending half of a resumable stream. It keeps each byte, and the end, until the peer has
// acknowledged it. Does no I/O.
class Outbox {
 public:
  explicit Outbox(Budget& budget) : budget_(budget) {}
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;
  ~Outbox() { budget_.give(charged_); }

  // Takes the bytes, unless they must wait for an acknowledgement to make room.
  [[nodiscard]] bool add(Bytes& bytes);
  void close() { isClosed_ = true; }
  // Nothing more will be sent.
  void discard();

  [[nodiscard]] bool hasFrames() const { return sendable() > 0 || owesBlocked() || owesEnd(); }
  // How much data the next frames will carry, if there is room.
  [[nodiscard]] size_t sendable() const;
  void appendFrames(Bytes& batch, size_t mostData);
  // For a new leg: whatever was not acknowledged is sent again.
  void rewind();

  Result<> noteAck(const Frame& ack);
  // The peer has said, without a count, that it has everything.
  Result<> noteAllReceived() { return noteAck({Frame::Type::Ack, written() + 1}); }

  // Whether the peer has room for all that was added, and at most this much has yet to leave.
  [[nodiscard]] bool isFlushedTo(size_t unsent) const {
    return written() <= limit_ && written() - sent_ <= unsent;
  }
  // With its end.
  [[nodiscard]] bool isDelivered() const { return isDelivered_; }

 private:
  [[nodiscard]] uint64_t written() const { return acknowledged_ + kept_.size(); }
  [[nodiscard]] bool owesBlocked() const {
    return sent_ == limit_ && written() > limit_ && !hasSentBlocked_;
  }
  [[nodiscard]] bool owesEnd() const {
    return isClosed_ && sent_ == written() && !hasSentEnd_ && !isDelivered_;
  }
  void release(size_t count);

  Budget& budget_;
  size_t charged_ = 0;
  ByteQueue kept_;
  uint64_t acknowledged_ = 0;
  uint64_t sent_ = 0;      // On this leg.
  uint64_t furthest_ = 0;  // On any. The end counts as a byte.
  uint64_t limit_ = kFirstWindow;
  bool isClosed_ = false;
  bool hasSentBlocked_ = false;  // At this limit, on this leg.
  bool hasSentEnd_ = false;      // On this leg.
  bool isDelivered_ = false;
};

}  // namespace postern::tunnel::native
