#include "net/relay.h"

#include <optional>
#include <utility>

#include "async/concurrency.h"

namespace postern {
namespace {

// How long the last bytes of a peer that is gone may wait for a reader that takes none.
constexpr Duration kDrainPatience = 5min;
// The same for those before a cut, which are of less use.
constexpr Duration kPatienceBeforeReset = 30s;

// One way of a relay.
class Direction {
 public:
  Direction(Source& from, Stream& to) : from_(from), to_(to) {}

  Task<Result<>> run() {
    CO_TRY(co_await race(copy(), untilSinkIsGone()));
    CO_TRY(co_await to_.closeWrite());
    hasEnded_ = true;
    co_return {};
  }

  // Ends once a whole period passes with nothing delivered.
  Task<> untilStalled() {
    do {
      progressed_ = false;
      co_await sleepFor(kDrainPatience);
    } while (progressed_);
  }

  // The kernel has no event for this.
  Task<> untilDelivered(Clock::time_point since) const {
    const auto deadline = since + (hasEnded_ ? kDrainPatience : kPatienceBeforeReset);
    Backoff pauses(2ms, 200ms);
    while (to_.hasUndelivered() && Clock::now() < deadline) co_await sleepFor(pauses.next());
  }

  [[nodiscard]] bool sourceFailed() const { return sourceFailed_; }

 private:
  Task<Result<>> copy() {
    for (;;) {
      auto bytes = co_await from_.read();
      sourceFailed_ = !bytes;
      if (!bytes) co_return fail(std::move(bytes).error());
      if (bytes->empty()) co_return {};
      CO_TRY(co_await to_.write(*std::move(bytes)));
      progressed_ = true;
    }
  }

  Task<Result<>> untilSinkIsGone() { co_return fail(co_await to_.untilUnwritable()); }

  Source& from_;
  Stream& to_;
  bool progressed_ = false;
  bool sourceFailed_ = false;
  bool hasEnded_ = false;
};

class Relay {
 public:
  Relay(Stream& a, Stream& b) : there_(a, b), back_(b, a) {}

  Task<Result<>> run() {
    co_await race(carry(there_, back_), carry(back_, there_));
    if (!outcome_) {
      const auto now = Clock::now();
      co_await there_.untilDelivered(now);
      co_await back_.untilDelivered(now);
    }
    co_return std::move(outcome_);
  }

 private:
  // Ends only when the whole relay should.
  Task<> carry(Direction& mine, Direction& other) {
    auto result = co_await mine.run();
    const bool failed = !result;
    if (outcome_) outcome_ = std::move(result);
    if (--open_ == 0 || mine.sourceFailed()) co_return;
    // A peer that takes no more may have sent a last answer, which is still owed to the other.
    co_await (failed ? other.untilStalled() : forever());
  }

  Direction there_;
  Direction back_;
  int open_ = 2;
  Result<> outcome_;
};

}  // namespace

Task<Result<>> pump(Source& from, Stream& to) {
  Direction direction(from, to);
  co_return co_await direction.run();
}

Task<Result<>> relay(Stream& a, Stream& b) {
  Relay both(a, b);
  co_return co_await both.run();
}

}  // namespace postern
