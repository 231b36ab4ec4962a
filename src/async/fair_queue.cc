#include "async/fair_queue.h"

#include <algorithm>

#include "async/concurrency.h"
#include "async/shared_latch.h"
#include "base/scope_exit.h"

namespace postern {

struct FairQueue::Ticket {
  Flow* flow = nullptr;  // While it is in the queue. Any loop may then change it, under the lock.
  std::list<Ticket*>::iterator place;
  std::optional<Seat> seat;
  SharedLatch left;
};

FairQueue::Seat::Seat(Flow& flow) : flow_(&flow), flowWaits_(!flow.waiting.empty()) {
  ++flow.held;
  ++flow.queue->taken_;
}

FairQueue::Seat::~Seat() {
  if (flow_ == nullptr) return;
  FairQueue& queue = *flow_->queue;
  if (!shared_) --queue.taken_;
  --flow_->held;  // Another loop may now forget the flow.
  queue.offerSeats();
}

void FairQueue::Seat::share() {
  if (std::exchange(shared_, true)) return;
  --flow_->queue->taken_;
  flow_->queue->offerSeats();
}

Task<Result<FairQueue::Seat>> FairQueue::take(std::string_view flowName) {
  if (auto seat = takeAtOnce(flowName)) co_return *std::move(seat);
  auto granted = co_await waitForSeat(flowName);
  if (granted) co_return granted;
  ++refused_;
  if (!promptRefusals_.allows(Clock::now())) co_await holdRefusal(flowName);
  co_return granted;
}

std::optional<FairQueue::Seat> FairQueue::takeAtOnce(std::string_view flowName) {
  const std::scoped_lock lock(mutex_);
  Flow& flow = flowNamed(flowName);
  if (!flow.waiting.empty() || !mayHaveAnother(flow)) return std::nullopt;
  return Seat(flow);
}

Task<Result<FairQueue::Seat>> FairQueue::waitForSeat(std::string_view flowName) {
  Ticket ticket;
  if (!enqueue(ticket, flowName)) co_return fail(Fault::Busy, "the queue is full");
  bool ranOutOfTime = false;
  {
    const ScopeExit leave([&] { ranOutOfTime = withdraw(ticket); });
    co_await race(ticket.left.wait(), sleepFor(patience_));
  }
  if (ticket.seat) co_return *std::move(ticket.seat);
  if (!ranOutOfTime) co_return fail(Fault::Busy, "the queue is full");
  co_return fail(Fault::Busy, "no seat came free in {}", formatDuration(patience_));
}

bool FairQueue::enqueue(Ticket& ticket, std::string_view flowName) {
  const std::scoped_lock lock(mutex_);
  Flow& flow = flowNamed(flowName);
  if (!makeRoomFor(flow)) return false;
  if (flow.waiting.empty()) flow.turn = turns_.insert(turns_.end(), &flow);
  ticket.flow = &flow;
  ticket.place = flow.waiting.insert(flow.waiting.end(), &ticket);
  noteLength(flow, flow.waiting.size() - 1);
  ++waiting_;
  // A seat that came free before that count went up was offered to nobody.
  if (mayHaveAnother(flow)) seatWaiters();
  return true;
}

// False if it had left the queue already.
bool FairQueue::withdraw(Ticket& ticket) {
  const std::scoped_lock lock(mutex_);
  if (ticket.flow == nullptr) return false;
  dequeue(ticket);
  return true;
}

// A client that ignores Retry-After would otherwise fill the loop with its own refusals.
Task<> FairQueue::holdRefusal(std::string_view flowName) {
  Flow* flow = nullptr;
  {
    const std::scoped_lock lock(mutex_);
    flow = &flowNamed(flowName);
    ++flow->refusalsHeld;
  }
  const ScopeExit release([&] {
    const std::scoped_lock lock(mutex_);
    --flow->refusalsHeld;
    seatWaiters();
  });
  // At random, so that they do not all come back in one turn.
  co_await sleepFor(Backoff(2s, 2s).next());
}

void FairQueue::offerSeats() {
  if (waiting_ == 0) return;
  const std::scoped_lock lock(mutex_);
  seatWaiters();
}

FairQueue::Flow& FairQueue::flowNamed(std::string_view name) {
  if (const auto known = flows_.find(name); known != flows_.end()) return known->second;
  if (flows_.size() >= sweepAt_) {
    constexpr size_t kSpareFlows = 16;
    std::erase_if(flows_, [](const auto& entry) {
      const Flow& one = entry.second;
      return one.held == 0 && one.refusalsHeld == 0 && one.waiting.empty();
    });
    sweepAt_ = 2 * flows_.size() + kSpareFlows;
  }
  Flow& flow = flows_[std::string(name)];
  flow.queue = this;
  return flow;
}

bool FairQueue::mayHaveAnother(const Flow& flow) const {
  constexpr size_t kSeatsPerOneForFlood = 16;
  if (flow.refusalsHeld > 0 && flow.held >= std::max<size_t>(seats_ / kSeatsPerOneForFlood, 1))
    return false;
  return flow.held + taken_ < seats_;
}

// In a full queue, the flow with the most waiting loses its latest.
bool FairQueue::makeRoomFor(const Flow& flow) {
  if (flow.waiting.size() >= kMostWaitingInFlow) return false;
  if (waiting_ < kMostWaiting) return true;
  const auto [length, longest] = *byLength_.rbegin();
  if (length <= flow.waiting.size() + 1) return false;
  dequeue(*longest->waiting.back());
  return true;
}

void FairQueue::noteLength(Flow& flow, size_t before) {
  byLength_.erase({before, &flow});
  if (!flow.waiting.empty()) byLength_.emplace(flow.waiting.size(), &flow);
}

// The ticket's owner goes on only once it has had the lock.
void FairQueue::dequeue(Ticket& ticket) {
  Flow& flow = *std::exchange(ticket.flow, nullptr);
  flow.waiting.erase(ticket.place);
  noteLength(flow, flow.waiting.size() + 1);
  --waiting_;
  ticket.left.open();
  if (flow.waiting.empty()) turns_.erase(flow.turn);
}

void FairQueue::seatWaiters() {
  while (taken_ < seats_) {
    const auto turn = std::ranges::find_if(turns_, [&](Flow* one) { return mayHaveAnother(*one); });
    if (turn == turns_.end()) return;
    Flow& flow = **turn;
    turns_.splice(turns_.end(), turns_, turn);
    Ticket& ticket = *flow.waiting.front();
    dequeue(ticket);
    ticket.seat.emplace(flow);
  }
}

}  // namespace postern
