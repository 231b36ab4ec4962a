#pragma once

#include <optional>

#include "base/time.h"
#include "kube/api.h"

namespace postern::join {

// A date that looks wrong may be right, and the clock wrong. So a step that cannot be undone asks
// here first. This compares the server's clock with the API server's, and with the monotonic clock,
// which shows when it has been set. Lives on the control loop.
class ClockCheck {
 public:
  struct Reading {
    Clock::time_point at;
    WallTime own;
    WallTime witness;  // The API server's time, or with no Kubernetes the server's own.
  };

  // `api` is null with no Kubernetes.
  explicit ClockCheck(kube::Api* api) : api_(api) {}

  // Takes a reading: once, and then every minute for ever.
  Task<> compare();
  Task<> follow();
  void note(const Reading& reading);

  [[nodiscard]] bool hasWitness() const { return api_ != nullptr; }
  // The present, by the slower and by the faster of the two clocks.
  [[nodiscard]] WallTime earliest() const;
  [[nodiscard]] WallTime latest() const;
  // The present by the API server's clock, for a date that is compared with those that it writes.
  // Fails if that clock is far behind this server's, since it may then have been set back.
  [[nodiscard]] Task<Result<WallTime>> askCluster() const;

  // There is a reading, and the clock has not been seen to jump in the last hour.
  [[nodiscard]] bool isSteady() const;
  // And it has been watched for that long, since a machine may start with a wrong clock.
  [[nodiscard]] bool isSettled() const;

 private:
  [[nodiscard]] Task<std::optional<WallTime>> askWitness() const;
  [[nodiscard]] WallTime witnessNow() const;

  kube::Api* api_;
  std::optional<Reading> last_;
  Clock::time_point steadySince_;
  bool hasJumped_ = false;
};

}  // namespace postern::join
