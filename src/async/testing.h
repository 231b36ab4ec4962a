#pragma once

// For tests alone.

#include <functional>
#include <optional>
#include <stdexcept>
#include <utility>

#include "async/concurrency.h"
#include "base/testing.h"

namespace postern {

// A test with a loop, which runs only while the test waits for something.
class LoopTest : public testing::Test {
 protected:
  LoopTest() { loop_.run(sleepFor(0s)); }

  template <typename T>
  T await(Task<T> task) {
    return loop_.run(race(std::move(task), giveUp<T>()));
  }

  void awaitCondition(const std::function<bool()>& holds) { await(poll(holds)); }

  template <typename T>
  static Task<> storeIn(std::optional<T>& outcome, Task<T> task) {
    outcome.emplace(co_await task);
  }

 private:
  static Task<> sleepReally(Duration duration) {
    Timer timer(duration, Timer::Follows::RealTime);
    co_await timer.elapsed.wait();
  }

  template <typename T>
  static Task<T> giveUp() {
    co_await sleepReally(60s);
    throw std::runtime_error("the test is stuck");
  }

  static Task<> poll(const std::function<bool()>& holds) {
    while (!holds()) co_await sleepReally(1ms);
  }

  Loop loop_;
};

}  // namespace postern
