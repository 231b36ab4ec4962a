#include "net/cross_loop_stream.h"

#include <algorithm>
#include <cstddef>
#include <exception>
#include <list>
#include <mutex>
#include <optional>
#include <utility>

#include "async/concurrency.h"
#include "async/loop.h"

namespace postern {
namespace {

// Where a coroutine of one loop waits for what another loop does.
struct CrossLoopWait {
  Loop* loop = nullptr;  // Set while it is to be woken.
  Signal signal;         // Touched only on that loop.
};

// One direction's bytes, between the loop that gives them and the loop that takes them.
struct CrossLoopQueue {
  // Few, since each may pin a buffer far larger than its bytes.
  static constexpr size_t kMostChunks = 16;

  [[nodiscard]] bool hasRoom() const { return size < Bytes::kBatch && chunks.size() < kMostChunks; }
  [[nodiscard]] bool hasNews() const { return !chunks.empty() || end.has_value(); }

  void push(Bytes bytes) {
    size += bytes.size();
    chunks.push_back(std::move(bytes));
  }

  // There must be news. The end comes after all the bytes, and stays.
  Result<Bytes> take() {
    if (chunks.empty()) {
      TRY(*end);
      return Bytes();
    }
    Bytes bytes = std::move(chunks.front());
    chunks.pop_front();
    size -= bytes.size();
    takenThisTurn += std::max(bytes.size(), Bytes::kBatch / kMostChunks);
    return bytes;
  }

  std::list<Bytes> chunks;
  size_t size = 0;
  size_t takenThisTurn = 0;  // The taker's alone.
  std::optional<Result<>> end;
  CrossLoopWait giver;
  CrossLoopWait taker;
};

// What the two loops share, under its mutex. until() and change() call their functions with it
// held.
struct Crossing : std::enable_shared_from_this<Crossing> {
  template <typename Condition>
  Task<> until(CrossLoopWait& wait, Condition holds) {
    for (;; co_await wait.signal.wait()) {
      const std::scoped_lock lock(mutex);
      if (holds()) co_return;
      wait.loop = &Loop::current();
    }
  }

  // Makes a change that `wait` may be waiting for.
  template <typename Edit>
  void change(CrossLoopWait& wait, Edit edit) {
    std::unique_lock lock(mutex);
    edit();
    Loop* const loop = std::exchange(wait.loop, nullptr);
    lock.unlock();
    if (loop != nullptr) loop->post([self = shared_from_this(), &wait] { wait.signal.notify(); });
  }

  // Takes only once it no longer waits, so a cancelled call loses nothing.
  Task<Result<Bytes>> takeFrom(CrossLoopQueue& queue) {
    // A queue that the other loop keeps full would otherwise have this loop to itself.
    if (queue.takenThisTurn >= 2 * Bytes::kBatch) {
      co_await Loop::current().nextTurn();
      queue.takenThisTurn = 0;
    }
    co_await until(queue.taker, [&] { return queue.hasNews(); });
    Result<Bytes> bytes;
    change(queue.giver, [&] { bytes = queue.take(); });
    co_return bytes;
  }

  std::mutex mutex;
  CrossLoopQueue inbound;
  CrossLoopQueue outbound;
  size_t unwritten = 0;             // Chunks that are queued, or being written.
  std::optional<Result<>> written;  // How the writing ended: closed in order, or failed.
  std::optional<Error> unwritable;
  CrossLoopWait watcher;  // For that.
};

// The stream on its own loop, with the tasks that work it.
class CrossLoopPump {
 public:
  CrossLoopPump(std::unique_ptr<Stream> stream, std::shared_ptr<Crossing> shared)
      : stream_(std::move(stream)), shared_(std::move(shared)) {
    tasks_.spawn(readAhead());
    tasks_.spawn(writeBehind());
    tasks_.spawn(watchPeer());
  }

 private:
  // Or the other loop would wait for ever.
  static Task<Result<>> withExceptionAsError(Task<Result<>> task) {
    try {
      co_return co_await task;
    } catch (const std::exception& problem) {
      co_return fail(Fault::Internal, "internal error: {}", problem.what());
    }
  }

  Task<> readAhead() {
    Result<> end = co_await withExceptionAsError(fillInbound());
    shared_->change(shared_->inbound.taker, [&] { shared_->inbound.end = std::move(end); });
  }

  Task<Result<>> fillInbound() {
    CrossLoopQueue& queue = shared_->inbound;
    for (;;) {
      co_await shared_->until(queue.giver, [&] { return queue.hasRoom(); });
      CO_TRY_ASSIGN(Bytes bytes, co_await stream_->read());
      if (bytes.empty()) co_return {};
      shared_->change(queue.taker, [&] { queue.push(std::move(bytes)); });
    }
  }

  Task<> writeBehind() {
    const Result<> end = co_await withExceptionAsError(emptyOutbound());
    shared_->change(shared_->outbound.giver, [&] { shared_->written = end; });
    if (!end) noteUnwritable(end.error());
  }

  Task<Result<>> emptyOutbound() {
    for (;;) {
      CO_TRY_ASSIGN(Bytes bytes, co_await shared_->takeFrom(shared_->outbound));
      if (bytes.empty()) co_return co_await stream_->closeWrite();
      CO_TRY(co_await stream_->write(std::move(bytes)));
      const std::scoped_lock lock(shared_->mutex);
      --shared_->unwritten;
    }
  }

  Task<> watchPeer() { noteUnwritable(co_await stream_->untilUnwritable()); }

  void noteUnwritable(const Error& why) {
    shared_->change(shared_->watcher, [&] {
      if (!shared_->unwritable) shared_->unwritable = why;
    });
  }

  std::unique_ptr<Stream> stream_;
  std::shared_ptr<Crossing> shared_;
  TaskSet tasks_;
};

class CrossLoopStream final : public Stream {
 public:
  explicit CrossLoopStream(std::unique_ptr<Stream> stream)
      : pump_(std::make_unique<CrossLoopPump>(std::move(stream), shared_)) {}
  CrossLoopStream(const CrossLoopStream&) = delete;
  CrossLoopStream& operator=(const CrossLoopStream&) = delete;
  // The stream is reset there, unless the pump has come to close it.
  ~CrossLoopStream() override {
    home_.post([pump = std::move(pump_)] {});
  }

  Task<Result<Bytes>> read() override { return shared_->takeFrom(shared_->inbound); }

  Task<Result<>> write(Bytes bytes) override {
    CrossLoopQueue& queue = shared_->outbound;
    shared_->change(queue.taker, [&] {
      if (bytes.empty() || queue.end || shared_->written) return;
      queue.push(std::move(bytes));
      ++shared_->unwritten;
    });
    Result<> outcome;
    co_await shared_->until(queue.giver, [&] {
      if (queue.end) outcome = fail(Fault::Broken, "the stream is closed for writing");
      if (shared_->written && !*shared_->written) outcome = *shared_->written;
      return !outcome || queue.hasRoom();
    });
    co_return outcome;
  }

  Task<Result<>> closeWrite() override {
    CrossLoopQueue& queue = shared_->outbound;
    shared_->change(queue.taker, [&] { queue.end.emplace(); });
    std::optional<Result<>> outcome;
    co_await shared_->until(queue.giver, [&] { return (outcome = shared_->written).has_value(); });
    co_return *std::move(outcome);
  }

  Task<Error> untilUnwritable() override {
    std::optional<Error> why;
    co_await shared_->until(shared_->watcher,
                            [&] { return (why = shared_->unwritable).has_value(); });
    co_return *std::move(why);
  }

  [[nodiscard]] bool hasUndelivered() const override {
    const std::scoped_lock lock(shared_->mutex);
    return shared_->unwritten > 0 && !shared_->unwritable;
  }

 private:
  Loop& home_ = Loop::current();
  std::shared_ptr<Crossing> shared_ = std::make_shared<Crossing>();
  std::unique_ptr<CrossLoopPump> pump_;
};

}  // namespace

std::unique_ptr<Stream> shareAcrossLoops(std::unique_ptr<Stream> stream) {
  return std::make_unique<CrossLoopStream>(std::move(stream));
}

}  // namespace postern
