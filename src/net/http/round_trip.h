#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <utility>

#include "base/time.h"

namespace postern::http {

// What a connection's pings say about its path. Both figures are zero before the first answer.
// Does no I/O.
class RoundTrip {
 public:
  // A quarter of a first window. A wait behind less than that cannot make a window grow.
  static constexpr size_t kCrowd = size_t{16} * 1024;

  void notePing(Clock::time_point now) {
    if (sent_) return;  // The next answer is still the earlier ping's.
    sent_ = now;
    traffic_ = 0;
  }

  // In either direction.
  void noteTraffic(size_t bytes) { traffic_ += bytes; }

  // Whether an answer was awaited.
  bool notePong(Clock::time_point now) {
    if (!sent_) return false;
    const Duration sample = now - *std::exchange(sent_, std::nullopt);
    if (recent() == 0s) {
      samples_.fill(sample);
      unloaded_ = sample;
    }
    std::shift_left(samples_.begin(), samples_.end(), 1);
    samples_.back() = sample;
    unloaded_ = traffic_ < kCrowd ? recent() : std::min(unloaded_, sample);
    return true;
  }

  // The least of the last few pings.
  [[nodiscard]] Duration recent() const { return std::ranges::min(samples_); }

  // The same, but not raised by pings that waited behind the connection's own data. A window that
  // took that wait for distance would grow, lengthen the wait, and grow again.
  [[nodiscard]] Duration unloaded() const { return unloaded_; }

 private:
  std::optional<Clock::time_point> sent_;
  size_t traffic_ = 0;  // Since it was sent.
  std::array<Duration, 4> samples_{};
  Duration unloaded_{};
};

}  // namespace postern::http
