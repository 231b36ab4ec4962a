#include "nodes/join/server/clock_check.h"

#include <algorithm>
#include <string>
#include <utility>

#include "async/concurrency.h"
#include "base/log.h"
#include "net/http/date.h"

namespace postern::join {
namespace {

constexpr Duration kTimeForClockReading = 5s;
// By then NTP or an administrator will have set a clock that went wrong.
constexpr Duration kTimeForClockToSettle = 1h;

bool clocksDiffer(WallTime one, WallTime other) { return std::chrono::abs(one - other) > 1min; }

std::string describeClocks(WallTime own, WallTime witness) {
  return fmt::format(
      "this server's clock says {}, and the API server's {}; set the one that is wrong",
      formatTime(own), formatTime(witness));
}

// What a clock that showed `time` at `then` shows at `now`, if nobody has set it.
WallTime projectClock(WallTime time, Clock::time_point then, Clock::time_point now) {
  return time + std::chrono::floor<std::chrono::seconds>(now - then);
}

}  // namespace

Task<std::optional<WallTime>> ClockCheck::askWitness() const {
  if (api_ == nullptr) co_return wallNow();
  // Any answer will do, since a refusal is dated too.
  http::Request request{.target = "/version"};
  const auto response =
      co_await withTimeout(kTimeForClockReading, "the request", api_->send(std::move(request)));
  co_return response ? http::dateIn(response->headers) : std::nullopt;
}

Task<> ClockCheck::compare() {
  const std::optional<WallTime> witness = co_await askWitness();
  if (witness) note({Clock::now(), wallNow(), *witness});
}

Task<Result<WallTime>> ClockCheck::askCluster() const {
  const std::optional<WallTime> witness = co_await askWitness();
  if (!witness) co_return latest();
  const WallTime own = wallNow();
  if (*witness < own && clocksDiffer(own, *witness))
    co_return fail(Fault::Conflict, "{}", describeClocks(own, *witness));
  co_return *witness;
}

Task<> ClockCheck::follow() {
  for (;;) {
    co_await sleepFor(1min);
    co_await compare();
  }
}

void ClockCheck::note(const Reading& reading) {
  const bool jumped =
      last_ && clocksDiffer(reading.own, projectClock(last_->own, last_->at, reading.at));
  if (!last_ || jumped) steadySince_ = reading.at;
  hasJumped_ = hasJumped_ || jumped;
  const bool differed = last_ && clocksDiffer(last_->own, last_->witness);
  if (!differed && clocksDiffer(reading.own, reading.witness))
    log::warning("{}", describeClocks(reading.own, reading.witness));
  last_ = reading;
}

WallTime ClockCheck::witnessNow() const {
  const WallTime own = wallNow();
  const WallTime witness = last_ ? projectClock(last_->witness, last_->at, Clock::now()) : own;
  return clocksDiffer(own, witness) ? witness : own;
}

WallTime ClockCheck::earliest() const { return std::min(wallNow(), witnessNow()); }

WallTime ClockCheck::latest() const { return std::max(wallNow(), witnessNow()); }

bool ClockCheck::isSteady() const {
  const Clock::time_point now = Clock::now();
  if (!last_ || clocksDiffer(wallNow(), projectClock(last_->own, last_->at, now))) return false;
  return !hasJumped_ || now - steadySince_ >= kTimeForClockToSettle;
}

bool ClockCheck::isSettled() const {
  return isSteady() && Clock::now() - steadySince_ >= kTimeForClockToSettle;
}

}  // namespace postern::join
