#include "net/read_pacer.h"

#include <algorithm>

#include "base/scope_exit.h"

namespace postern {

Task<> ReadPacer::untilTurnOf(Ip origin) {
  Crowd& crowd = crowds_[origin];
  ++crowd.readers;
  crowd.lastRound = std::max(crowd.lastRound, round_) + 1;
  Latch called;
  const auto place = readers_.emplace(crowd.lastRound, &called);
  const ScopeExit forget([&] {
    readers_.erase(place);
    if (--crowd.readers == 0) crowds_.erase(origin);
  });
  if (calling_.size() == 0) calling_.spawn(callReaders());
  co_await called.wait();
}

Task<> ReadPacer::callReaders() {
  while (!readers_.empty()) {
    co_await Loop::current().nextTurn();
    size_t called = 0;
    for (const auto& [round, reader] : readers_) {
      round_ = round;
      reader->open();
      if (++called == kReadsPerTurn) break;
    }
  }
}

}  // namespace postern
