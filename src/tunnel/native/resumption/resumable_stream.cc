#include "tunnel/native/resumption/resumable_stream.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/scope_exit.h"

namespace postern::tunnel::native {
namespace {

// An acknowledgement waits so long for other frames to travel with.
constexpr Duration kAckDelay = 20ms;
// An Ack, Data, Blocked or End, and a Reset.
constexpr size_t kHeadersInBatch = 4 * Frame::kHeaderSize;
// A write need not wait for so little to leave.
constexpr size_t kLeftForNextBatch = 4096;

}  // namespace

class ResumableStream::Handle final : public Stream {
 public:
  explicit Handle(std::shared_ptr<ResumableStream> stream) : stream_(std::move(stream)) {
    ++stream_->account_->open;
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() override {
    --stream_->account_->open;
    stream_->release();
  }

  Task<Result<Bytes>> read() override {
    ResumableStream& stream = *stream_;
    while (stream.inbox_.empty()) {
      if (stream.inbox_.hasEnded()) co_return Bytes();
      if (stream.failure_) co_return fail(*stream.failure_);
      co_await stream.readable_.wait();
    }
    Bytes bytes = stream.inbox_.take();
    if (stream.inbox_.ackUrgency() == Inbox::Urgency::Now) stream.sendable_.notify();
    co_return bytes;
  }
  [[nodiscard]] bool exhausted() const override {
    return stream_->inbox_.empty() && stream_->inbox_.hasEnded();
  }

  // It ends only once the peer has room, so that a reset can follow all that was written.
  Task<Result<>> write(Bytes bytes) override {
    ResumableStream& stream = *stream_;
    while (!stream.failure_ && !stream.outbox_.add(bytes)) co_await stream.writable_.wait();
    stream.sendable_.notify();
    while (!stream.failure_ && !stream.outbox_.isFlushedTo(kLeftForNextBatch))
      co_await stream.writable_.wait();
    if (stream.failure_) co_return fail(*stream.failure_);
    co_return {};
  }

  Task<Result<>> closeWrite() override {
    ResumableStream& stream = *stream_;
    if (!stream.failure_) stream.outbox_.close();
    stream.sendable_.notify();
    while (!stream.outbox_.isDelivered()) {
      if (stream.failure_) co_return fail(*stream.failure_);
      co_await stream.writable_.wait();
    }
    co_return {};
  }

  Task<Error> untilUnwritable() override {
    while (!stream_->failure_) co_await stream_->changed_.wait();
    co_return *stream_->failure_;
  }

 private:
  std::shared_ptr<ResumableStream> stream_;
};

std::unique_ptr<Stream> ResumableStream::open() {
  return std::make_unique<Handle>(shared_from_this());
}

Task<> ResumableStream::run() {
  const ScopeExit leave([this] {
    giveUp({Fault::Broken, "Postern is stopping"});
    carrying_ = {};
  });
  while (!isFinished_) {
    const Clock::time_point since = std::min(detachedAt_, endedAt_);
    if (since == kNever) {
      co_await changed_.wait();
    } else if (const Duration left = since + timeout_ - Clock::now(); left > 0s) {
      co_await untilNotified(changed_, left);
    } else {
      giveUp({Fault::Timeout, "the stream had no tunnel for " + formatDuration(timeout_)});
    }
  }
}

void ResumableStream::attach(std::unique_ptr<Stream> leg) {
  if (isFinished_) return;
  const bool isFirst = !hasLeg_ && detachedAt_ == kNever;
  carrying_ = {};
  outbox_.rewind();
  frames_ = {};
  // The last one may have been lost with its leg.
  ackDue_ = Clock::now() + (isFirst ? kAckDelay : 0s);
  hasLeg_ = true;
  hasSentReset_ = hasPeerClosed_ = false;
  carrying_ = carry(std::move(leg));
  carrying_.start();
}

Task<> ResumableStream::carry(std::unique_ptr<Stream> leg) {
  const Result<> closed = co_await race(receiveFrames(*leg), sendFrames(*leg));
  leg.reset();
  if (closed || wasResetByPeer_) co_return finish();
  hasLeg_ = false;
  detachedAt_ = std::min(detachedAt_, Clock::now());
  changed_.notify();
}

// Always reads, whether or not the user does: acknowledgements come on the same leg as data.
Task<Result<>> ResumableStream::receiveFrames(Stream& leg) {
  for (;;) {
    CO_TRY_ASSIGN(Bytes input, co_await leg.read());
    if (input.empty()) break;
    if (std::exchange(detachedAt_, kNever) != kNever) changed_.notify();
    if (wasResetByPeer_ || isFinished_) continue;
    if (const Result<> taken = takeInput(std::move(input)); !taken) {
      reset(taken.error().as(Fault::Broken).within("the other end broke the protocol").error());
    }
    if (!inbox_.empty() || inbox_.hasEnded()) readable_.notify();
    writable_.notify();
    sendable_.notify();
  }
  noteClosedLeg();
  co_await forever();  // The sender ends the leg, once it has closed its own side.
  co_return {};
}

// The data is gathered where it lies, so that most of it is never copied.
Result<> ResumableStream::takeInput(Bytes input) {
  size_t dataStart = 0;
  size_t dataSize = 0;
  Result<> taken = takeFrames(input, dataStart, dataSize);
  input.consume(dataStart);
  input.truncate(dataSize);
  inbox_.add(std::move(input));
  return taken;
}

Result<> ResumableStream::takeFrames(Bytes& input, size_t& dataStart, size_t& dataSize) {
  char* const memory = input.contents().data();
  for (std::string_view rest = input.view(); !wasResetByPeer_;) {
    TRY_ASSIGN(const std::optional<Frame> frame, frames_.next(rest));
    if (!frame) break;
    if (frame->type != Frame::Type::Data) {
      TRY(takeControlFrame(*frame));
      continue;
    }
    if (isResetting_) continue;
    TRY_ASSIGN(const std::string_view fresh, inbox_.admit(*frame));
    if (fresh.empty()) continue;
    // Of the two parts that a header divides, the smaller one moves.
    if (dataSize < fresh.size()) {
      const size_t start = static_cast<size_t>(fresh.data() - memory) - dataSize;
      std::memmove(memory + start, memory + std::exchange(dataStart, start), dataSize);
    } else {
      std::memmove(memory + dataStart + dataSize, fresh.data(), fresh.size());
    }
    dataSize += fresh.size();
  }
  return {};
}

Result<> ResumableStream::takeControlFrame(const Frame& frame) {
  if (frame.type == Frame::Type::Reset) {
    wasResetByPeer_ = true;
    noteFailure({Fault::Broken, "stream reset by the other end"});
    outbox_.discard();
    return {};
  }
  // Its data is no longer taken, so its end would pass a cut off as whole.
  if (isResetting_) return {};
  if (frame.type == Frame::Type::Ack) return outbox_.noteAck(frame);
  if (frame.type == Frame::Type::End) return inbox_.noteEnd(frame);
  inbox_.noteBlocked(frame);
  return {};
}

// An end closes a leg in order only when it has everything, or has had a reset.
void ResumableStream::noteClosedLeg() {
  if (!failure_ && !(inbox_.hasEnded() && outbox_.noteAllReceived()))
    noteFailure({Fault::Broken, "the other end closed the stream before it was whole"});
  hasPeerClosed_ = true;
  writable_.notify();
  sendable_.notify();
}

// A write that fails leaves it to the receiver to end the leg, after the frames that it still has.
Task<Result<>> ResumableStream::sendFrames(Stream& leg) {
  bool isWritable = true;
  while (isWritable && !isComplete() && !wasResetByPeer_ && !hasPeerClosed_) {
    if (Bytes batch = nextBatch(leg); !batch.empty()) {
      writable_.notify();
      isWritable = (co_await leg.write(std::move(batch))).has_value();
    } else if (ackDue_ == kNever) {
      co_await sendable_.wait();
    } else {
      co_await untilNotified(sendable_, ackDue_ - Clock::now());
    }
  }
  if (isWritable) std::ignore = co_await leg.closeWrite();
  while (!hasPeerClosed_) co_await sendable_.wait();
  co_return {};
}

Bytes ResumableStream::nextBatch(const Stream& leg) {
  if (hasSentReset_) return {};
  const Inbox::Urgency urgency = inbox_.ackUrgency();
  if (urgency == Inbox::Urgency::Soon && ackDue_ == kNever) ackDue_ = Clock::now() + kAckDelay;
  // In a bulk copy it thus goes with HTTP/2's window update, and costs no packet of its own.
  const bool isAckDue = urgency == Inbox::Urgency::Now ||
                        (ackDue_ != kNever && (leg.isAboutToSend() || Clock::now() >= ackDue_));
  if (!isAckDue && !outbox_.hasFrames() && !isResetting_) return {};

  const size_t data = std::min(outbox_.sendable(), Bytes::kBatch);
  Bytes batch = Bytes::withCapacity(data + kHeadersInBatch);
  if (std::exchange(ackDue_, kNever) != kNever || urgency != Inbox::Urgency::None)
    inbox_.takeAck().appendHeaderTo(batch);
  outbox_.appendFrames(batch, data);
  hasSentReset_ = isResetting_ && outbox_.sendable() == 0;
  if (hasSentReset_) Frame{Frame::Type::Reset}.appendHeaderTo(batch);
  return batch;
}

void ResumableStream::release() {
  reset({Fault::Broken, "the stream was closed"});
  inbox_.discard();
  endedAt_ = std::min(endedAt_, Clock::now());
  changed_.notify();
}

void ResumableStream::reset(Error why) {
  if (failure_ || isComplete()) return;
  noteFailure(std::move(why));
  isResetting_ = true;
  sendable_.notify();
}

void ResumableStream::giveUp(Error why) {
  if (!failure_ && !isComplete()) {
    wasLost_ = true;
    noteFailure(std::move(why));
  }
  finish();
}

void ResumableStream::noteFailure(Error why) {
  if (failure_) return;
  failure_ = std::move(why);
  endedAt_ = std::min(endedAt_, Clock::now());
  readable_.notify();
  writable_.notify();
  changed_.notify();
}

void ResumableStream::finish() {
  isFinished_ = true;
  outbox_.discard();
  changed_.notify();
}

}  // namespace postern::tunnel::native
