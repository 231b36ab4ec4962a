#pragma once

#include <string>
#include <vector>

#include "async/concurrency.h"
#include "net/stream.h"

namespace postern::fuzz {

// A connection in memory. Its peer sends one piece in each turn of the loop, and then closes.
class ScriptedPeer final : public Stream {
 public:
  explicit ScriptedPeer(std::vector<std::string_view> pieces, std::string* heard = nullptr)
      : pieces_(std::move(pieces)), heard_(heard) {
    std::erase(pieces_, "");
  }

  Task<Result<Bytes>> read() override {
    co_await Loop::current().nextTurn();
    if (next_ < pieces_.size()) co_return Bytes(pieces_[next_++]);
    // Time to answer, since a server drops the request of a client that has left.
    for (int turn = 0; turn < 4; ++turn) co_await Loop::current().nextTurn();
    co_return Bytes();
  }

  Task<Result<>> write(Bytes bytes) override {
    if (heard_ != nullptr) *heard_ += bytes.view();
    co_return {};
  }

  Task<Result<>> closeWrite() override { co_return {}; }
  Task<Error> untilUnwritable() override { return then<Error>(forever(), {}); }

 private:
  std::vector<std::string_view> pieces_;
  size_t next_ = 0;
  std::string* heard_;
};

template <typename T>
Task<> ignoringResult(Task<T> task) {
  std::ignore = co_await task;
}

inline Task<> afterTurns(size_t turns) {
  while (turns-- > 0) co_await Loop::current().nextTurn();
}

// Runs the task for as long as a peer needs to send so many pieces. No input thus waits for a
// timer.
inline void runFor(size_t pieces, Task<> task) {
  static Loop loop;
  loop.run(race(std::move(task), afterTurns(4 * pieces + 64)));
}

}  // namespace postern::fuzz
