#include "agent/in_turn.h"

#include <algorithm>
#include <optional>
#include <vector>

namespace postern::agent {
namespace {

struct Turns {
  struct Turn {
    bool isRunning = false;
    std::optional<Error> failure;
  };

  Task<> take(size_t index, Task<Result<>> attempt) {
    all[index].isRunning = true;
    const Result<> result = co_await attempt;
    all[index].isRunning = false;
    isWon = isWon || result;
    if (!result) all[index].failure = result.error();
    changed.notify();
  }

  [[nodiscard]] bool areOver() const {
    return isWon ||
           std::ranges::all_of(all, [](const Turn& turn) { return turn.failure.has_value(); });
  }

  std::vector<Turn> all;
  bool isWon = false;
  Signal changed;
};

}  // namespace

Task<Result<>> tryInTurn(size_t count, Attempt attempt, Duration pace) {
  Turns turns{.all = std::vector<Turns::Turn>(count)};
  TaskSet running;
  for (size_t index = 0; index < count && !turns.areOver(); ++index) {
    running.spawn(turns.take(index, attempt(index)));
    if (turns.all[index].isRunning) co_await untilNotified(turns.changed, pace);
  }
  // While one hangs, another may have come back.
  for (size_t index = 0; !turns.areOver(); index = (index + 1) % count) {
    const bool anyFailed =
        std::ranges::any_of(turns.all, [](const auto& one) { return !one.isRunning; });
    if (anyFailed && turns.all[index].isRunning) continue;
    const auto due = Clock::now() + pace;
    while (!turns.areOver() && Clock::now() < due) {
      co_await untilNotified(turns.changed, std::chrono::ceil<Duration>(due - Clock::now()));
    }
    if (turns.areOver() || turns.all[index].isRunning) continue;
    running.spawn(turns.take(index, attempt(index)));
  }
  if (turns.isWon) co_return {};
  co_return fail(turns.all.front().failure.value());
}

}  // namespace postern::agent
