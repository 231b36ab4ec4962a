#pragma once

#include <pthread.h>

#include <cassert>
#include <functional>
#include <memory>
#include <utility>

#include "async/loop.h"

namespace postern {

// A value that only the loop which makes it may change, and that any thread may read. It suits
// what is too large to copy to each loop. A guard holds a lock: use it for one short step, never
// across a co_await, and never take a second inside it.
template <typename T>
class SingleWriter {
  struct Unlock {
    void operator()(const T* /*value*/) const {
      if (lock != nullptr) ::pthread_rwlock_unlock(lock);
    }
    pthread_rwlock_t* lock = nullptr;
  };

 public:
  using ReadGuard = std::unique_ptr<const T, Unlock>;
  using WriteGuard = std::unique_ptr<T, Unlock>;

  template <typename... Arguments>
  explicit SingleWriter(Arguments&&... arguments) : value_(std::forward<Arguments>(arguments)...) {}
  SingleWriter(const SingleWriter&) = delete;
  SingleWriter& operator=(const SingleWriter&) = delete;
  ~SingleWriter() { ::pthread_rwlock_destroy(&lock_); }

  // On the writer's loop, which needs no lock to read.
  const T& operator*() const {
    assert(writer_.isCurrent());
    return value_;
  }
  const T* operator->() const { return &**this; }
  [[nodiscard]] WriteGuard write() {
    assert(writer_.isCurrent());
    [[maybe_unused]] const int problem = ::pthread_rwlock_wrlock(&lock_);
    assert(problem == 0);
    return WriteGuard(&value_, Unlock{&lock_});
  }

  // On any loop.
  [[nodiscard]] ReadGuard read() const {
    if (writer_.isCurrent()) return ReadGuard(&value_, Unlock{});
    ::pthread_rwlock_rdlock(&lock_);
    return ReadGuard(&value_, Unlock{&lock_});
  }
  // Has the writer's loop make the change. Those from one loop are made in order.
  void change(std::move_only_function<void(T&)> edit) {
    if (writer_.isCurrent()) {
      edit(*write());
    } else {
      writer_.post([this, posted = std::move(edit)]() mutable { posted(*write()); });
    }
  }
  [[nodiscard]] Loop& loop() const { return writer_; }

 private:
  Loop& writer_ = Loop::current();
  // With std::shared_mutex, readers that overlap would keep the writer out for ever.
  mutable pthread_rwlock_t lock_ = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
  T value_;
};

}  // namespace postern
