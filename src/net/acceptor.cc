#include "net/acceptor.h"

#include <event2/event.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <new>
#include <utility>

#include "async/cross_loop.h"
#include "base/scope_exit.h"

namespace postern {
namespace {

constexpr size_t kBytesToPlaceBy = 512;
// A caller that is slower than this is served wherever its turn falls.
constexpr Duration kTimeToPlace = 250ms;

Task<> untilFirstBytes(const Descriptor& connection) {
  Signal readable;
  const auto callback = [](int, short, void* signal) { static_cast<Signal*>(signal)->notify(); };
  const EventHandle watch(
      event_new(Loop::current().base(), connection.get(), EV_READ, callback, &readable));
  if (!watch || event_add(watch.get(), nullptr) != 0) throw std::bad_alloc();
  co_await untilNotified(readable, kTimeToPlace);
}

}  // namespace

Acceptor::Acceptor(WorkerThreads& threads, std::unique_ptr<Listener> listener, Serve serve,
                   Place place)
    : threads_(threads),
      listener_(std::move(listener)),
      serve_(std::move(serve)),
      place_(std::move(place)),
      seats_(threads.size()) {
  for (size_t worker = 0; worker < seats_.size(); ++worker) {
    threads.loop(worker).post([this, worker] {
      seats_[worker].accepting.spawnEssential("accepts connections", acceptInTurn(worker));
    });
  }
}

Task<> Acceptor::close() {
  for (size_t worker = 0; worker < seats_.size(); ++worker) {
    co_await callOn(threads_.loop(worker), [&seat = seats_[worker]] {
      seat.accepting.cancelAll();
      return true;
    });
  }
  listener_.reset();
}

Task<> Acceptor::acceptInTurn(size_t worker) {
  for (;;) {
    while (holder_ != worker) co_await seats_[worker].turnCame.wait();
    const size_t next = co_await acceptHere(worker);
    holder_ = next;
    threads_.loop(next).post([&seat = seats_[next]] { seat.turnCame.notify(); });
  }
}

Task<size_t> Acceptor::acceptHere(size_t worker) {
  const ScopeExit leave([this] { listener_->leaveLoop(); });
  for (;;) {
    Descriptor connection = co_await listener_->accept();
    if (place_ && seats_.size() > 1) {
      threads_.spawn(worker, [this, accepted = std::move(connection)]() mutable {
        return place(std::move(accepted));
      });
    } else {
      handOver(std::nullopt, std::move(connection));
    }
    // A crowd does not wait for the listener to move after each caller.
    const size_t next = likelyNext_;
    if (next != worker && !listener_->hasCallers()) co_return next;
  }
}

Task<> Acceptor::place(Descriptor connection) {
  std::array<char, kBytesToPlaceBy> first{};
  const auto peek = [&] { return ::recv(connection.get(), first.data(), first.size(), MSG_PEEK); };
  ssize_t count = peek();
  if (count < 0 && errno == EAGAIN) {
    co_await untilFirstBytes(connection);
    count = peek();
  }
  const std::string_view seen(first.data(), static_cast<size_t>(std::max<ssize_t>(count, 0)));
  handOver(place_(seen), std::move(connection));
}

void Acceptor::handOver(std::optional<size_t> placed, Descriptor connection) {
  const size_t worker = placed ? *placed : nextInTurn();
  ++seats_[worker].connections;
  // Connections for one place come in bursts.
  likelyNext_ = placed ? worker : (worker + 1) % seats_.size();
  threads_.spawn(worker, [this, worker, accepted = std::move(connection)]() mutable {
    return serveCounted(worker, std::move(accepted));
  });
}

// An agent makes a fixed number of short connections, and then its tunnel. By turns alone, agents
// that come one after another could all leave their tunnels with one worker.
size_t Acceptor::nextInTurn() {
  size_t all = 0;
  for (const Seat& seat : seats_) all += seat.connections;
  // With room to spare, or a small difference would send every short connection the same way.
  const size_t most = ((all + (all / 8)) / seats_.size()) + 1;
  for (size_t tried = 1;; ++tried) {
    const size_t worker = turns_++ % seats_.size();
    if (seats_[worker].connections <= most || tried == seats_.size()) return worker;
  }
}

Task<> Acceptor::serveCounted(size_t worker, Descriptor connection) {
  const ScopeExit uncount([this, worker] { --seats_[worker].connections; });
  co_await serve_(worker, std::move(connection));
}

}  // namespace postern
