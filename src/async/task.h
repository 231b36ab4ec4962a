#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

// async/ lets a few threads serve many connections with code that reads from top to bottom. Each
// thread runs one Loop of Tasks, and destroying a Task cancels it, so ownership alone decides when
// work stops. Work for another loop goes through runOn(), and work that blocks goes to a
// HelperPool.

namespace postern {

template <typename T>
class Task;

namespace detail {

struct PromiseBase {
  struct Finish : std::suspend_always {
    template <typename Promise>
    std::coroutine_handle<> await_suspend(std::coroutine_handle<Promise> self) noexcept {
      return self.promise().awaiter;
    }
  };

  std::suspend_always initial_suspend() noexcept { return {}; }
  Finish final_suspend() noexcept { return {}; }
  void unhandled_exception() { exception = std::current_exception(); }
  void rethrow() const {
    if (exception) std::rethrow_exception(exception);
  }

  std::coroutine_handle<> awaiter = std::noop_coroutine();
  std::exception_ptr exception;
};

template <typename T>
struct Promise : PromiseBase {
  Task<T> get_return_object() { return Task<T>(*this); }
  template <typename Value = T>
  void return_value(Value&& result) {
    value.emplace(std::forward<Value>(result));
  }
  T take() {
    rethrow();
    return std::move(value).value();
  }

  std::optional<T> value;
};

template <>
struct Promise<void> : PromiseBase {
  Task<void> get_return_object();
  void return_void() {}
  void take() const { rethrow(); }
};

}  // namespace detail

// A coroutine that starts when it is awaited and is cancelled by being destroyed: its locals are
// destroyed where it waits, and so are the tasks that it was waiting for. Whatever it was given
// by reference must outlive it. It stays on the loop that started it.
template <typename T = void>
class [[nodiscard]] Task {
 public:
  using promise_type = detail::Promise<T>;
  using Value = T;

  Task() = default;
  explicit Task(promise_type& promise) : handle_(Handle::from_promise(promise)) {}
  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Task& operator=(Task&& other) noexcept {
    Task replaced(std::move(other));
    std::swap(handle_, replaced.handle_);
    return *this;
  }
  ~Task() {
    if (handle_) handle_.destroy();
  }

  // Runs the task up to its first wait, with nobody waiting for it. Its owner keeps it alive.
  void start() { handle_.resume(); }
  [[nodiscard]] bool done() const { return handle_.done(); }

  // Running the task from here, and not by a tail call that only optimized builds make, keeps the
  // stack flat over any number of awaits that finish at once.
  bool await_ready() {
    start();
    return done();
  }
  void await_suspend(std::coroutine_handle<> awaiter) { handle_.promise().awaiter = awaiter; }
  T await_resume() { return handle_.promise().take(); }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  Handle handle_;
};

inline Task<void> detail::Promise<void>::get_return_object() { return Task<void>(*this); }

}  // namespace postern
