#include "io/relay.h"

#include <optional>
#include <utility>

#include "io/concurrency.h"

namespace postern {
namespace {

// How long the last bytes of a peer that is gone may wait for a reader that takes none.
constexpr Duration kDrainPatience = 30s;

// One way of a relay.
class Direction {
 public:
  Direction(Source& from, Stream& to) : from_(from), to_(to) {}

  Task<Result<>> run() {
    CO_TRY(co_await race(copy(), untilSinkIsGone()));
    co_return co_await to_.closeWrite();
  }

  // Ends once a whole period passes with nothing delivered.
  Task<> untilStalled() {
    do {
      progressed_ = false;
      co_await sleepFor(kDrainPatience);
    } while (progressed_);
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
};

class Relay {
 public:
  Relay(Stream& a, Stream& b) : there_(a, b), back_(b, a) {}

  Task<Result<>> run() {
    co_await race(carry(there_, back_), carry(back_, there_));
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

// The kernel has no event for this.
Task<> untilDelivered(const Stream& a, const Stream& b) {
  const auto deadline = Clock::now() + kDrainPatience;
  Backoff pauses(2ms, 200ms);
  while ((a.hasUndelivered() || b.hasUndelivered()) && Clock::now() < deadline) {
    co_await sleepFor(pauses.next());
  }
}

}  // namespace

Task<Result<>> pump(Source& from, Stream& to) {
  Direction direction(from, to);
  co_return co_await direction.run();
}

Task<Result<>> relay(Stream& a, Stream& b) {
  Relay both(a, b);
  auto outcome = co_await both.run();
  if (!outcome) co_await untilDelivered(a, b);
  co_return outcome;
}

}  // namespace postern
