#include "tunnel/native/moving_stream.h"

#include <list>

#include "async/concurrency.h"
#include "base/scope_exit.h"

namespace postern::tunnel::native {
namespace {

// A reader that has stalled keeps each old leg open.
constexpr size_t kMostLegs = 8;
constexpr Duration kBetweenLooks = 1s;

class MovingStream final : public Stream {
 public:
  MovingStream(std::unique_ptr<Stream> first, std::shared_ptr<Tunnel> tunnel, Mover mover)
      : writeLeg_(std::move(first)),
        readLegs_{writeLeg_},
        following_(follow(std::move(tunnel), std::move(mover))) {
    following_.start();
  }

  Task<Result<Bytes>> read() override {
    for (;; readLegs_.pop_front()) {
      Result<Bytes> bytes = co_await readLegs_.front()->read();
      if (!bytes || !bytes->empty()) co_return bytes;
      // The agent's end of this leg may overtake its answer on the next.
      while (phase_ == Phase::Asking) co_await changed_.wait();
      if (readLegs_.size() > 1) continue;
      if (isInDoubt_) co_return fail(Fault::Broken, "the stream may have been cut as it moved");
      co_return bytes;
    }
  }

  Task<Result<>> write(Bytes bytes) override {
    const auto writing = beginWriting();
    co_return co_await writeLeg_->write(std::move(bytes));
  }

  Task<Result<>> closeWrite() override {
    {
      const auto writing = beginWriting();
      isClosed_ = true;
      CO_TRY(co_await writeLeg_->closeWrite());
    }
    // The caller may destroy the stream next, which must not reset a leg that is still open.
    while (phase_ != Phase::Settled) co_await changed_.wait();
    co_return {};
  }

  Task<Error> untilUnwritable() override {
    for (;;) {
      const std::shared_ptr<Stream> leg = writeLeg_;
      const auto why = co_await Unless(switched_, leg->untilUnwritable());
      if (why && leg == writeLeg_) co_return *why;
    }
  }

  [[nodiscard]] bool hasUndelivered() const override { return writeLeg_->hasUndelivered(); }

 private:
  enum class Phase : uint8_t { Settled, Asking, Switching };

  ScopeExit<std::function<void()>> beginWriting() {
    isWriting_ = true;
    return ScopeExit<std::function<void()>>([this] {
      isWriting_ = false;
      changed_.notify();
    });
  }

  void enter(Phase phase) {
    phase_ = phase;
    changed_.notify();
  }

  Task<> follow(std::shared_ptr<Tunnel> tunnel, Mover mover) {
    for (;;) {
      co_await tunnel->untilSuperseded();
      std::shared_ptr<Tunnel> next = co_await mover.findTunnel();
      if (!next || next == tunnel || readLegs_.size() == kMostLegs) {
        co_await sleepFor(kBetweenLooks);
        continue;
      }
      enter(Phase::Asking);
      DialResult leg = co_await mover.resumeOn(*next);
      if (!leg && leg.error().retry == Retry::Safe) {  // The agent was not asked.
        enter(Phase::Settled);
        co_await sleepFor(kBetweenLooks);
        continue;
      }
      tunnel = std::move(next);
      isInDoubt_ = !leg && leg.error().fault != Fault::NotFound;
      if (leg) co_await switchTo(*std::move(leg));
      enter(Phase::Settled);
      if (isInDoubt_) co_return;
    }
  }

  Task<> switchTo(std::shared_ptr<Stream> leg) {
    readLegs_.push_back(leg);
    enter(Phase::Switching);
    while (isWriting_) co_await changed_.wait();
    const std::shared_ptr<Stream> old = std::exchange(writeLeg_, leg);
    switched_.notify();
    // If this fails, the agent resets every leg.
    std::ignore = co_await (isClosed_ ? leg : old)->closeWrite();
  }

  std::shared_ptr<Stream> writeLeg_;
  std::list<std::shared_ptr<Stream>> readLegs_;  // Oldest first.
  Phase phase_ = Phase::Settled;
  bool isWriting_ = false;
  bool isClosed_ = false;
  bool isInDoubt_ = false;
  Signal changed_;
  Signal switched_;
  Task<> following_;
};

}  // namespace

std::unique_ptr<Stream> makeMoving(std::unique_ptr<Stream> first, std::shared_ptr<Tunnel> tunnel,
                                   Mover mover) {
  return std::make_unique<MovingStream>(std::move(first), std::move(tunnel), std::move(mover));
}

}  // namespace postern::tunnel::native
