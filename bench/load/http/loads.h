// The HTTP loads. Each throws if a connection breaks or stands still.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "../protocol.h"
#include "connection.h"

namespace postern::load {

using Responses = std::vector<Response>;

struct Concurrency {
  size_t connections;
  size_t streams;  // On each of them.
};

// Replaces each GET as soon as it is answered, for as long as `meanwhile` runs.
Responses keepInFlight(const Endpoint& endpoint, Concurrency concurrency,
                       const std::function<void()>& meanwhile);

// Sends a GET every `interval`, answered or not, so that a stall counts for as long as it lasts.
// Leaves out those of the warm-up.
Responses getOnSchedule(const Endpoint& endpoint, Window window, Clock::duration interval);

Response readSlowly(const Endpoint& endpoint, double bytes_per_second);

class Watches {
 public:
  // Returns once every watch has had its first event.
  Watches(const Endpoint& endpoint, Concurrency concurrency);

  // Waits until every watch has had `count` events in all. Throws if one has ended.
  void awaitEvents(size_t count);

  [[nodiscard]] size_t size() const;

 private:
  std::vector<std::unique_ptr<Connection>> connections_;
};

}  // namespace postern::load
