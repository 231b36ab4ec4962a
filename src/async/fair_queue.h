#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "async/task.h"
#include "base/error.h"
#include "base/rate_limit.h"

namespace postern {

// A fixed number of seats, shared among flows such as users. A flow gets another only while it
// holds fewer than are free: so at most half of what the others leave, and a few noisy ones make
// nobody else wait. A free seat goes to the waiting flows in turn.
//
// All loops may share one. While nobody waits, taking a seat takes one short lock, and giving it
// back takes none.
class FairQueue {
  struct Flow;

 public:
  static constexpr size_t kMostWaitingInFlow = 256;
  static constexpr size_t kMostWaiting = 2048;
  // In one second. The rest are held for a second or two, and their flow gets few seats meanwhile.
  static constexpr size_t kPromptRefusals = 100;

  // Held until it is destroyed, which must be before the queue is.
  class Seat {
   public:
    explicit Seat(Flow& flow);
    Seat(Seat&& other) noexcept
        : flow_(std::exchange(other.flow_, nullptr)),
          flowWaits_(other.flowWaits_),
          shared_(other.shared_) {}
    Seat& operator=(Seat&&) = delete;
    ~Seat();

    // Frees it for other flows, while it still counts against its own. For work that now waits
    // only for the flow's own client.
    void share();
    // Whether more of its flow were waiting when it was granted.
    [[nodiscard]] bool flowWaits() const { return flowWaits_; }

   private:
    Flow* flow_;
    bool flowWaits_;
    bool shared_ = false;
  };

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
  struct Ticket;
  struct Flow {
    FairQueue* queue = nullptr;
    std::atomic<size_t> held = 0;
    size_t refusalsHeld = 0;
    std::list<Ticket*> waiting;
    std::list<Flow*>::iterator turn;  // While any wait.
  };

  // These take the lock.
  std::optional<Seat> takeAtOnce(std::string_view flowName);
  Task<Result<Seat>> waitForSeat(std::string_view flowName);
  bool enqueue(Ticket& ticket, std::string_view flowName);
  bool withdraw(Ticket& ticket);
  Task<> holdRefusal(std::string_view flowName);
  void offerSeats();

  // These need it held.
  Flow& flowNamed(std::string_view name);
  [[nodiscard]] bool mayHaveAnother(const Flow& flow) const;
  bool makeRoomFor(const Flow& flow);
  void noteLength(Flow& flow, size_t before);
  void dequeue(Ticket& ticket);
  void seatWaiters();

  const size_t seats_;
  const Duration patience_;

  std::mutex mutex_;
  std::map<std::string, Flow, std::less<>> flows_;
  size_t sweepAt_ = 0;  // With so many flows, the idle ones are forgotten.
  std::list<Flow*> turns_;
  std::set<std::pair<size_t, Flow*>> byLength_;  // The same flows, by how many of each wait.
  std::atomic<size_t> taken_ = 0;
  std::atomic<size_t> waiting_ = 0;
  std::atomic<uint64_t> refused_ = 0;
  RateLimit promptRefusals_{kPromptRefusals, kPromptRefusals};
};

}  // namespace postern
