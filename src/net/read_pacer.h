#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

#include "async/concurrency.h"
#include "base/address.h"

namespace postern {

// Lets only a few readers go on in each turn of one loop, so that a crowd leaves time for other
// work. An address has one reader in each round, so a newcomer overtakes another address's crowd.
class ReadPacer {
 public:
  static constexpr size_t kReadsPerTurn = 16;

  Task<> untilTurnOf(Ip origin);

 private:
  struct Crowd {
    size_t readers = 0;
    uint64_t lastRound = 0;
  };

  Task<> callReaders();

  std::map<Ip, Crowd> crowds_;
  std::multimap<uint64_t, Latch*> readers_;  // By round.
  uint64_t round_ = 0;
  TaskSet calling_;
};

}  // namespace postern
