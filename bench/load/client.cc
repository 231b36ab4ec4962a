#include "client.h"

#include <array>
#include <chrono>
#include <cstdint>
#include <future>
#include <stdexcept>
#include <thread>

#include "bulk.h"

namespace postern::load {
namespace {

// About the size of a keystroke in its framing.
struct Ping {
  Clock::time_point sent;
  std::array<std::byte, 56> padding{};
};

Socket openEcho(const Route& route) {
  Socket socket = route.open({.service = Service::Echo, .window = {}});
  if (socket.receive<Request>().service != Service::Echo) {
    throw std::runtime_error("the far end is not postern-load's target");
  }
  return socket;
}

// Calls `step` until `length` has passed, and at least once. Returns calls per second.
double repeatFor(Clock::duration length, const auto& step) {
  const auto start = Clock::now();
  std::chrono::duration<double> elapsed{};
  double calls = 0;
  do {
    step();
    ++calls;
    elapsed = Clock::now() - start;
  } while (elapsed < length);
  return calls / elapsed.count();
}

Clock::duration awaitPing(const Socket& socket) {
  const auto ping = socket.receive<Ping>();
  return Clock::now() - ping.sent;
}

}  // namespace

Transfer download(const Route& route, Window window) {
  return meter(route.open({.service = Service::Source, .window = window}), window);
}

Transfer upload(const Route& route, Window window) {
  const Socket socket = route.open({.service = Service::Sink, .window = window});
  [[maybe_unused]] const auto flooding = std::async(std::launch::async, [&] { flood(socket); });
  const bool answered =
      socket.awaitInput(Clock::now() + window.warmup + window.length + route.patience);
  socket.closeWrite();
  if (!answered) throw std::runtime_error("the sink did not answer");
  return socket.receive<Transfer>();
}

RoundTrips echoInTurn(const Route& route, Window window) {
  const Socket socket = openEcho(route);
  const auto exchange = [&] {
    socket.send(Ping{.sent = Clock::now()});
    return awaitPing(socket);
  };
  RoundTrips trips;
  repeatFor(window.warmup, exchange);
  repeatFor(window.length, [&] { trips.push_back(exchange()); });
  return trips;
}

RoundTrips echoOnSchedule(const Route& route, Window window, Clock::duration interval) {
  const auto start = Clock::now() + window.warmup;
  const Socket socket = openEcho(route);
  std::this_thread::sleep_until(start);

  RoundTrips trips;
  size_t sent = 0;
  auto due = start;
  do {
    socket.send(Ping{.sent = Clock::now()});
    ++sent;
    due += interval;
    while (socket.awaitInput(due)) trips.push_back(awaitPing(socket));
  } while (due < start + window.length);
  while (trips.size() < sent) trips.push_back(awaitPing(socket));
  return trips;
}

double dialRate(const Route& route, Window window) {
  const auto dial = [&] { openEcho(route); };
  repeatFor(window.warmup, dial);
  return repeatFor(window.length, dial);
}

void checkHalfClose(const Route& route) {
  const Socket socket = route.open({.service = Service::Tally, .window = {}});
  socket.write(filler());
  socket.closeWrite();
  if (socket.receive<uint64_t>() != filler().size()) {
    throw std::runtime_error("end of input overtook the bytes before it");
  }
}

std::vector<Socket> stallStreams(const Route& route, size_t count, Clock::duration length) {
  std::vector<Socket> streams;
  while (streams.size() < count) {
    streams.push_back(route.open({.service = Service::Source, .window = {}}));
  }
  repeatFor(length, [&] {
    for (const Socket& stream : streams) stream.offer(filler());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
  return streams;
}

}  // namespace postern::load
