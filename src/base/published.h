#pragma once

#include <memory>
#include <mutex>

namespace postern {

// A value that one thread replaces now and then, and any may read. A read takes a lock, so what
// every request needs is copied to each loop instead.
template <typename T>
class Published {
 public:
  explicit Published(T value = {}) { set(std::move(value)); }

  [[nodiscard]] std::shared_ptr<const T> get() const {
    const std::scoped_lock lock(mutex_);
    return value_;
  }

  void set(T value) {
    auto next = std::make_shared<const T>(std::move(value));
    const std::scoped_lock lock(mutex_);
    value_.swap(next);
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const T> value_;
};

}  // namespace postern
