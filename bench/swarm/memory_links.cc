#include "memory_links.h"

#include <array>
#include <string>

#include "base/scope_exit.h"
#include "net/cross_loop_stream.h"
#include "tunnel/native/protocol.h"

namespace postern::swarm {
namespace {

constexpr size_t kHandshakesAtOnce = 64;

// What both ends of a connection share. They are on one loop.
struct Wire {
  // A write waits until the one before it has been read.
  struct Way {
    Bytes unread;
    bool isClosed = false;
    Signal changed;
  };

  void reset() {
    isReset = true;
    wasReset.open();
    for (Way& way : ways) way.changed.notify();
  }

  Task<> resetAt(Signal& cut) {
    co_await cut.wait();
    reset();
  }

  std::array<Way, 2> ways;
  bool isReset = false;
  Latch wasReset;
  TaskSet awaitingCut;
};

Error resetError() { return {Fault::Broken, "the connection was reset"}; }

class WireEnd final : public Stream {
 public:
  WireEnd(std::shared_ptr<Wire> wire, size_t side)
      : wire_(std::move(wire)), in_(wire_->ways.at(side)), out_(wire_->ways.at(1 - side)) {}
  WireEnd(const WireEnd&) = delete;
  WireEnd& operator=(const WireEnd&) = delete;
  ~WireEnd() override { wire_->reset(); }

  Task<Result<Bytes>> read() override {
    while (in_.unread.empty() && !in_.isClosed && !wire_->isReset) co_await in_.changed.wait();
    if (in_.unread.empty() && !in_.isClosed) co_return fail(resetError());
    in_.changed.notify();
    co_return std::exchange(in_.unread, {});
  }

  Task<Result<>> write(Bytes bytes) override {
    while (!out_.unread.empty() && !wire_->isReset) co_await out_.changed.wait();
    if (wire_->isReset) co_return fail(resetError());
    out_.unread = std::move(bytes);
    out_.changed.notify();
    co_return {};
  }

  Task<Result<>> closeWrite() override {
    if (wire_->isReset) co_return fail(resetError());
    out_.isClosed = true;
    out_.changed.notify();
    co_return {};
  }

  Task<Error> untilUnwritable() override {
    return then<Error>(wire_->wasReset.wait(), resetError());
  }

 private:
  std::shared_ptr<Wire> wire_;
  Wire::Way& in_;
  Wire::Way& out_;
};

// Each node has one of its own, on the loopback network.
HostPort addressOf(size_t node) {
  return {fmt::format("127.{}.{}.{}", 1 + (node >> 16), (node >> 8) & 255, node & 255), 1};
}

}  // namespace

Task<Result<std::unique_ptr<tls::Connection>>> MemoryLinks::connect(size_t node,
                                                                    tls::Context context) {
  co_await takeTurn();
  const ScopeExit leave([this] { endTurn(); });
  const auto wire = std::make_shared<Wire>();
  wire->awaitingCut.spawn(wire->resetAt(cut_));
  accept_(shareAcrossLoops(std::make_unique<WireEnd>(wire, 0)), addressOf(node));
  co_return co_await tls::Connection::connect(
      std::make_unique<WireEnd>(wire, 1), std::move(context),
      std::string(tunnel::native::kNameOfAnyServer), std::string(tunnel::native::kAlpnName));
}

Task<> MemoryLinks::takeTurn() {
  while (shakingHands_ == kHandshakesAtOnce) {
    const auto turn = std::make_shared<Latch>();
    queue_.push_back(turn);
    co_await turn->wait();
  }
  ++shakingHands_;
}

// Wakes one caller, since to wake all would take quadratic time.
void MemoryLinks::endTurn() {
  --shakingHands_;
  for (std::shared_ptr<Latch> next; !next && !queue_.empty(); queue_.pop_front()) {
    next = queue_.front().lock();
    if (next) next->open();
  }
}

}  // namespace postern::swarm
