#include "loads.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <iterator>
#include <stdexcept>
#include <string>
#include <thread>

namespace postern::load {
namespace {

void fill(Connection& connection, size_t streams) {
  while (connection.underWay().size() < streams) connection.get(Clock::now());
}

void drain(Connection& connection) {
  while (!connection.underWay().empty()) connection.exchange();
}

void awaitEventsOn(Connection& connection, size_t count) {
  const auto is_behind = [&](const auto& stream) { return stream.second.events < count; };
  while (std::ranges::any_of(connection.underWay(), is_behind)) connection.exchange();
  if (!connection.ended().empty()) {
    const int status = connection.ended().front().status;
    throw std::runtime_error("a watch ended, with status " + std::to_string(status));
  }
}

}  // namespace

Responses keepInFlight(const Endpoint& endpoint, Concurrency concurrency,
                       const std::function<void()>& meanwhile) {
  std::atomic<bool> stopping = false;
  const auto keep_one_busy = [&] {
    const auto connection = Connection::open(endpoint);
    while (!stopping) {
      fill(*connection, concurrency.streams);
      connection->exchange();
    }
    // Abandoned requests would keep the API server busy into the next sample.
    drain(*connection);
    return connection->ended();
  };

  std::vector<std::future<Responses>> workers(concurrency.connections);
  try {
    for (auto& worker : workers) worker = std::async(std::launch::async, keep_one_busy);
    meanwhile();
  } catch (...) {
    stopping = true;
    throw;
  }
  stopping = true;

  Responses all;
  for (auto& worker : workers) std::ranges::copy(worker.get(), std::back_inserter(all));
  return all;
}

Responses getOnSchedule(const Endpoint& endpoint, Window window, Clock::duration interval) {
  const auto connection = Connection::open(endpoint);
  const auto counts_from = Clock::now() + window.warmup;
  for (auto due = Clock::now(); due < counts_from + window.length; due += interval) {
    while (Clock::now() < due) connection->exchangeBefore(due);
    connection->get(due);
  }
  drain(*connection);

  Responses responses = connection->ended();
  std::erase_if(responses, [&](const Response& each) { return each.asked < counts_from; });
  return responses;
}

Response readSlowly(const Endpoint& endpoint, double bytes_per_second) {
  const auto connection = Connection::open(endpoint);
  const auto start = Clock::now();
  connection->get(start);
  while (connection->ended().empty()) {
    const auto bytes = static_cast<double>(connection->underWay().begin()->second.bytes);
    std::this_thread::sleep_until(start + std::chrono::duration<double>(bytes / bytes_per_second));
    connection->exchange();
  }
  return connection->ended().front();
}

Watches::Watches(const Endpoint& endpoint, Concurrency concurrency) {
  // One connection at a time, since the API server sheds thousands of watches that start at once.
  while (connections_.size() < concurrency.connections) {
    Connection& connection = *connections_.emplace_back(Connection::open(endpoint));
    fill(connection, concurrency.streams);
    awaitEventsOn(connection, 1);
  }
}

void Watches::awaitEvents(size_t count) {
  for (const auto& connection : connections_) awaitEventsOn(*connection, count);
}

size_t Watches::size() const {
  size_t total = 0;
  for (const auto& connection : connections_) total += connection->underWay().size();
  return total;
}

}  // namespace postern::load
