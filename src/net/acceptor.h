#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "async/concurrency.h"
#include "async/worker_threads.h"
#include "net/listener.h"

namespace postern {

// Spreads a listener's connections over the workers in turn, but for those that hold more than
// their share. One worker accepts at a time, so a caller wakes no crowd: the one that is likely to
// get the next connection. SO_REUSEPORT would spread a few long connections unevenly, and does not
// apply to a Unix socket.
class Acceptor {
 public:
  // Called on that worker's loop.
  using Serve = std::function<Task<>(size_t worker, Descriptor connection)>;
  // May name the worker for a connection, out of turn. The bytes stay unread, and may be only a
  // part of what the caller has sent, or nothing. Called on any worker's loop.
  using Place = std::function<std::optional<size_t>(std::string_view firstBytes)>;

  // Starts at once. Before destroying it, await close() and then the threads' stop().
  Acceptor(WorkerThreads& threads, std::unique_ptr<Listener> listener, Serve serve,
           Place place = {});

  // Closes the listener. Connections go on.
  Task<> close();

 private:
  // One worker's.
  struct Seat {
    Signal turnCame;
    TaskSet accepting;
    std::atomic<size_t> connections = 0;
  };

  Task<> acceptInTurn(size_t worker);
  // Gives the worker that is to accept next.
  Task<size_t> acceptHere(size_t worker);
  Task<> place(Descriptor connection);
  void handOver(std::optional<size_t> placed, Descriptor connection);
  size_t nextInTurn();
  Task<> serveCounted(size_t worker, Descriptor connection);

  WorkerThreads& threads_;
  std::unique_ptr<Listener> listener_;  // Only the holder uses it.
  Serve serve_;
  Place place_;
  std::vector<Seat> seats_;
  std::atomic<size_t> holder_ = 0;
  std::atomic<size_t> turns_ = 0;
  std::atomic<size_t> likelyNext_ = 0;
};

}  // namespace postern
