#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>

#include "async/loop.h"
#include "async/task.h"

namespace postern {

// A result on its way from another thread to a coroutine that may be cancelled meanwhile.
template <typename T>
class Reply : public std::enable_shared_from_this<Reply<T>> {
 public:
  // From any thread, once.
  void send(std::variant<T, std::exception_ptr> outcome) {
    home_.post([self = this->shared_from_this(), sent = std::move(outcome)]() mutable {
      self->outcome_.emplace(std::move(sent));
      self->arrived_.notify();
    });
  }

  // On the loop that made the reply.
  Task<T> receive() {
    while (!outcome_) co_await arrived_.wait();
    if (outcome_->index() == 1) std::rethrow_exception(std::get<1>(*outcome_));
    co_return std::get<0>(std::move(*outcome_));
  }

 private:
  Loop& home_ = Loop::current();
  Signal arrived_;
  std::optional<std::variant<T, std::exception_ptr>> outcome_;
};

namespace detail {

// A task that runs on another loop for as long as this object lives.
class RemoteTask {
 public:
  RemoteTask(Loop& loop, Task<> task);
  RemoteTask(const RemoteTask&) = delete;
  RemoteTask& operator=(const RemoteTask&) = delete;
  ~RemoteTask();

 private:
  Loop& loop_;
  std::shared_ptr<Task<>> task_;
};

template <typename T, typename Work>
Task<> answer(Work work, std::shared_ptr<Reply<T>> reply) {
  try {
    reply->send(co_await work());
  } catch (...) {
    reply->send(std::current_exception());
  }
}

}  // namespace detail

// Runs the task that `work` returns on another loop, and gives its value. Cancelling this
// cancels that, but a little later: `work` must own what it uses, or use what outlives the loops.
template <typename Work, typename T = std::invoke_result_t<Work&>::Value>
Task<T> runOn(Loop& loop, Work work) {
  if (&loop == &Loop::current()) co_return co_await work();
  const auto reply = std::make_shared<Reply<T>>();
  const detail::RemoteTask remote(loop, detail::answer<T>(std::move(work), reply));
  co_return co_await reply->receive();
}

// As runOn, for a function that does not wait.
template <typename Work, typename T = std::invoke_result_t<Work&>>
Task<T> callOn(Loop& loop, Work work) {
  return runOn(loop, [call = std::move(work)]() mutable -> Task<T> { co_return call(); });
}

}  // namespace postern
