#pragma once

#include <utility>

namespace postern {

// Calls a function however the scope is left, a coroutine's cancellation included.
template <typename Action>
class ScopeExit {
 public:
  explicit ScopeExit(Action action) : action_(std::move(action)) {}
  ScopeExit(const ScopeExit&) = delete;
  ScopeExit& operator=(const ScopeExit&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): as in any destructor, that ends the process.
  ~ScopeExit() { action_(); }

 private:
  Action action_;
};

}  // namespace postern
