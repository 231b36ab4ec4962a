#include "net/send_queue.h"

#include "async/concurrency.h"

namespace postern {

Task<Error> SendQueue::run() {
  for (;;) {
    writing_ = !pending_.empty();
    if (!writing_) {
      idle_.notify();
      co_await posted_.wait();
      co_await Loop::current().afterOthers();
      continue;
    }
    controlFrames_ = 0;
    taken_.notify();
    const Result<> written = co_await to_.write(std::exchange(pending_, {}));
    if (!written) co_return written.error();
  }
}

Task<> SendQueue::flush() {
  while (writing_ || !pending_.empty()) co_await idle_.wait();
}

}  // namespace postern
