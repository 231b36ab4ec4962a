#include "async/fair_queue.h"

#include <algorithm>

#include "async/concurrency.h"
#include "base/scope_exit.h"

namespace postern {

struct FairQueue::Ticket {
  Flow* flow;  // Null once it has left the queue.
  std::list<Ticket*>::iterator place;
  std::optional<Seat> seat;
  Latch left;
};

FairQueue::Seat::Seat(Flow& flow) : flow_(&flow) {
  ++flow.held;
  ++flow.queue->taken_;
}

FairQueue::Seat::~Seat() {
  if (flow_ == nullptr) return;
  FairQueue& queue = *flow_->queue;
  if (!shared_) --queue.taken_;
  --flow_->held;
  queue.forgetIfIdle(*flow_);
  queue.seatWaiters();
}

void FairQueue::Seat::share() {
  if (std::exchange(shared_, true)) return;
  --flow_->queue->taken_;
  flow_->queue->seatWaiters();
}

Task<Result<FairQueue::Seat>> FairQueue::take(std::string_view flowName) {
  Flow& flow = flowNamed(flowName);
  // This overtakes nobody: whoever waits may not have another.
  if (mayHaveAnother(flow)) co_return Seat(flow);
  auto granted = co_await waitForSeat(flow);
  if (granted) co_return granted;
  ++refused_;
  if (!promptRefusals_.allows(Clock::now())) co_await holdRefusal(flowNamed(flowName));
  co_return granted;
}

bool FairQueue::mayHaveAnother(const Flow& flow) const {
  constexpr size_t kSeatsPerOneForFlood = 16;
  if (flow.refusalsHeld > 0 && flow.held >= std::max<size_t>(seats_ / kSeatsPerOneForFlood, 1))
    return false;
  return flow.held + taken_ < seats_;
}

// A client that ignores Retry-After would otherwise fill the loop with its own refusals.
Task<> FairQueue::holdRefusal(Flow& flow) {
  ++flow.refusalsHeld;
  const ScopeExit release([&] {
    --flow.refusalsHeld;
    forgetIfIdle(flow);
    seatWaiters();
  });
  // At random, so that they do not all come back in one turn.
  co_await sleepFor(Backoff(2s, 2s).next());
}

FairQueue::Flow& FairQueue::flowNamed(std::string_view name) {
  auto place = flows_.find(name);
  if (place == flows_.end()) {
    place = flows_.emplace(name, Flow{this}).first;
    place->second.name = place->first;
  }
  return place->second;
}

Task<Result<FairQueue::Seat>> FairQueue::waitForSeat(Flow& flow) {
  if (!makeRoomFor(flow)) {
    forgetIfIdle(flow);
    co_return fail(Fault::Busy, "the queue is full");
  }
  Ticket ticket{&flow};
  if (flow.waiting.empty()) flow.turn = turns_.insert(turns_.end(), &flow);
  ticket.place = flow.waiting.insert(flow.waiting.end(), &ticket);
  ++waiting_;
  const ScopeExit giveUp([&] {
    if (ticket.flow != nullptr) dequeue(ticket);
  });
  co_await race(ticket.left.wait(), sleepFor(patience_));
  if (ticket.seat) co_return *std::move(ticket.seat);
  if (ticket.flow == nullptr) co_return fail(Fault::Busy, "the queue is full");
  co_return fail(Fault::Busy, "no seat came free in {}", formatDuration(patience_));
}

// In a full queue, the flow with the most waiting loses its latest.
bool FairQueue::makeRoomFor(const Flow& flow) {
  if (flow.waiting.size() >= kMostWaitingInFlow) return false;
  if (waiting_ < kMostWaiting) return true;
  const Flow* longest = std::ranges::max(turns_, {}, [](Flow* one) { return one->waiting.size(); });
  if (longest->waiting.size() <= flow.waiting.size() + 1) return false;
  dequeue(*longest->waiting.back());
  return true;
}

void FairQueue::dequeue(Ticket& ticket) {
  Flow& flow = *std::exchange(ticket.flow, nullptr);
  flow.waiting.erase(ticket.place);
  --waiting_;
  ticket.left.open();
  if (flow.waiting.empty()) turns_.erase(flow.turn);
  forgetIfIdle(flow);
}

void FairQueue::seatWaiters() {
  while (taken_ < seats_) {
    const auto turn = std::ranges::find_if(turns_, [&](Flow* one) { return mayHaveAnother(*one); });
    if (turn == turns_.end()) return;
    Flow& flow = **turn;
    turns_.splice(turns_.end(), turns_, turn);
    Ticket& ticket = *flow.waiting.front();
    ticket.seat.emplace(flow);
    dequeue(ticket);
  }
}

void FairQueue::forgetIfIdle(Flow& flow) {
  if (flow.held == 0 && flow.refusalsHeld == 0 && flow.waiting.empty())
    flows_.erase(flows_.find(flow.name));
}

}  // namespace postern
