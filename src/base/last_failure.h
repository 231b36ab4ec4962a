#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace postern {

// For a loop that retries: it logs a failure when the cause changes, and not at every attempt.
//
//   if (lastFailure.isNew(written)) log::warning("writing: {}", written.error().message);
class LastFailure {
 public:
  // Whether the cause differs from the last one, which it then replaces.
  [[nodiscard]] bool isNew(std::string_view cause) {
    if (cause == cause_) return false;
    cause_ = cause;
    return true;
  }

  // A success is never new, and makes the next failure so.
  template <typename T>
  [[nodiscard]] bool isNew(const Result<T>& outcome) {
    if (outcome) clear();
    return !outcome && isNew(outcome.error().message);
  }

  void clear() { cause_.clear(); }

  // Empty while nothing fails.
  [[nodiscard]] const std::string& cause() const { return cause_; }

 private:
  std::string cause_;
};

}  // namespace postern
