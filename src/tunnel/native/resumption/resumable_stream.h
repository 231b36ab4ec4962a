#pragma once

#include <memory>
#include <optional>

#include "async/concurrency.h"
#include "net/stream.h"
#include "tunnel/native/resumption/inbox.h"
#include "tunnel/native/resumption/outbox.h"

// tunnel/native/resumption/ lets a stream outlast the tunnel that it began on. Its two ends, at the
// agent and at the server that accepted it, number their bytes and keep them until they are
// acknowledged. What carries them for a time is a leg: one CONNECT, on any tunnel and through any
// server.
namespace postern::tunnel::native {

// Either end of a resumable stream. It outlives its user's Stream, until the peer knows how that
// ended. It belongs to one loop.
class ResumableStream : public std::enable_shared_from_this<ResumableStream> {
 public:
  // `timeout` is how long it may be without a leg.
  ResumableStream(std::shared_ptr<Account> account, Duration timeout)
      : account_(std::move(account)), timeout_(timeout) {}

  // For its user. Call it once. closeWrite() ends when the other end has every byte.
  std::unique_ptr<Stream> open();
  // Ends once there is nothing left to send or to wait for. Cancelling it gives the stream up.
  Task<> run();

  // Drops any earlier leg.
  void attach(std::unique_ptr<Stream> leg);
  // Fails the stream, and tells the other end.
  void reset(Error why);
  // Fails it at once, for when the other end cannot be told or knows already.
  void giveUp(Error why);

  [[nodiscard]] bool isDetached() const { return !hasLeg_; }
  [[nodiscard]] bool hasFailed() const { return failure_.has_value(); }
  // Why it was given up, if that cut it short for its user.
  [[nodiscard]] std::optional<Error> loss() const { return wasLost_ ? failure_ : std::nullopt; }
  // Notified when it loses a leg, among other times.
  Signal& changed() { return changed_; }

 private:
  class Handle;
  static constexpr auto kNever = Clock::time_point::max();

  Task<> carry(std::unique_ptr<Stream> leg);
  Task<Result<>> receiveFrames(Stream& leg);
  Result<> takeInput(Bytes input);
  Result<> takeFrames(Bytes& input, size_t& dataStart, size_t& dataSize);
  Result<> takeControlFrame(const Frame& frame);
  void noteClosedLeg();
  Task<Result<>> sendFrames(Stream& leg);
  Bytes nextBatch(const Stream& leg);

  void release();
  void noteFailure(Error why);
  void finish();
  [[nodiscard]] bool isComplete() const { return outbox_.isDelivered() && inbox_.hasEnded(); }

  std::shared_ptr<Account> account_;
  Duration timeout_;
  Outbox outbox_{account_->kept};
  Inbox inbox_{account_->windows};
  std::optional<Error> failure_;

  Clock::time_point detachedAt_ = kNever;  // Until the peer is heard on another leg.
  Clock::time_point endedAt_ = kNever;     // For its user.
  bool isResetting_ = false;
  bool wasResetByPeer_ = false;
  bool wasLost_ = false;
  bool isFinished_ = false;

  // About the present leg.
  FrameReader frames_;
  Clock::time_point ackDue_ = kNever;
  bool hasLeg_ = false;
  bool hasSentReset_ = false;
  bool hasPeerClosed_ = false;

  Signal readable_;
  Signal writable_;
  Signal sendable_;
  Signal changed_;
  Task<> carrying_;
};

}  // namespace postern::tunnel::native
