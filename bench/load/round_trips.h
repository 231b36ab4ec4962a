// How long each of a load's exchanges took.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <stdexcept>
#include <vector>

#include "socket.h"

namespace postern::load {

using RoundTrips = std::vector<Clock::duration>;

// By nearest rank, in seconds.
inline double percentile(RoundTrips trips, double percent) {
  if (trips.empty()) throw std::runtime_error("nothing was answered in time");
  const auto rank = std::lround(std::ceil(percent * static_cast<double>(trips.size()) / 100));
  const auto nth = trips.begin() + rank - 1;
  std::ranges::nth_element(trips, nth);
  return std::chrono::duration<double>(*nth).count();
}

}  // namespace postern::load
