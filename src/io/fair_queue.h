#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>

#include "base/error.h"
#include "base/time.h"
#include "io/task.h"

namespace postern {

// A fixed number of seats, shared among flows such as users. One flow holds at most half of them,
// so a single noisy one makes nobody else wait. A free seat goes to the waiting flows in turn.
class FairQueue {
  struct Ticket;
  struct Flow {
    FairQueue* queue;
    std::string_view name;
    size_t taken = 0;
    std::list<Ticket*> waiting;
    bool hasTurn = false;
  };
  struct Vacate {
    void operator()(Flow* flow) const { flow->queue->release(*flow); }
  };

 public:
  static constexpr size_t kMostWaitingInFlow = 256;
  static constexpr size_t kMostWaiting = 2048;
  // In one second. The rest are held for a second or two.
  static constexpr size_t kPromptRefusals = 100;

  // Held until it is destroyed, which must be before the queue is.
  using Seat = std::unique_ptr<Flow, Vacate>;

  FairQueue(size_t seats, Duration patience)
      : seats_(std::max<size_t>(seats, 2)), patience_(patience) {}
  FairQueue(const FairQueue&) = delete;
  FairQueue& operator=(const FairQueue&) = delete;

  // Fault::Busy if too many wait, or once the patience is spent.
  Task<Result<Seat>> take(std::string_view flowName);

  [[nodiscard]] size_t taken() const { return taken_; }
  [[nodiscard]] size_t waiting() const { return waiting_; }
  [[nodiscard]] uint64_t refused() const { return refused_; }

 private:
  Flow& flowNamed(std::string_view name);
  Task<Result<Seat>> waitForSeat(Flow& flow);
  Task<> noteRefusal();
  Seat seat(Flow& flow);
  void release(Flow& flow);
  void update(Flow& flow);

  size_t seats_;
  Duration patience_;
  std::map<std::string, Flow, std::less<>> flows_;  // Those that hold or want a seat.
  std::list<Flow*> turns_;                          // Those that wait, and may have one more.
  size_t taken_ = 0;
  size_t waiting_ = 0;
  uint64_t refused_ = 0;
  Clock::time_point secondBegan_;
  size_t refusedThisSecond_ = 0;
};

}  // namespace postern
