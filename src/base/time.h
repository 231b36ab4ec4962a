#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace postern {

using namespace std::chrono_literals;

using Duration = std::chrono::steady_clock::duration;
using SystemTime = std::chrono::system_clock::time_point;
using WallTime = std::chrono::sys_seconds;

// The time is read only through these three, so that a test can supply it: see
// async/manual_clock.h.
struct Clock {
  using time_point = std::chrono::steady_clock::time_point;
  static time_point now();
};
SystemTime systemNow();
WallTime wallNow();

// Stands in for the system's clocks in all threads, for as long as it lives. One at a time.
class TimeSource {
 public:
  TimeSource();
  TimeSource(const TimeSource&) = delete;
  TimeSource& operator=(const TimeSource&) = delete;
  ~TimeSource();

  [[nodiscard]] static bool isInUse();

  std::atomic<Clock::time_point> steady = Clock::now();
  std::atomic<SystemTime> system = systemNow();
};

// RFC 3339, in UTC.
std::string formatTime(WallTime time);
// RFC 3339, with any offset. A fraction of a second is dropped.
std::optional<WallTime> parseTime(const std::string& text);

// The same with microseconds, as audit events have it.
std::string formatMicroTime(SystemTime time);

inline double toSeconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// The largest unit that says it well: "250ms", "30s", "5m", "12d".
std::string formatDuration(Duration duration);

// As Go writes them: "90s", "1h30m", "1.5s", "0". Not negative.
Result<Duration> parseDuration(std::string_view text);

// Waits that double up to a limit, each drawn at random so that a fleet does not retry in step.
class Backoff {
 public:
  Backoff(Duration first, Duration longest) : first_(first), longest_(longest), ceiling_(first) {}

  Duration next();
  void reset() { ceiling_ = first_; }

 private:
  Duration first_;
  Duration longest_;
  Duration ceiling_;
};

}  // namespace postern
