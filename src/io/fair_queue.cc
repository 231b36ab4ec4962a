#include "io/fair_queue.h"

#include "base/scope_exit.h"
#include "io/concurrency.h"

namespace postern {

struct FairQueue::Ticket {
  Task<> untilSeated() { co_await seated.wait(); }

  Seat seat;
  Signal seated;
};

Task<Result<FairQueue::Seat>> FairQueue::take(std::string_view flowName) {
  Flow& flow = flowNamed(flowName);
  // While a seat is free, whoever waits is at its flow's limit.
  if (taken_ < seats_ && flow.taken < seats_ / 2) co_return seat(flow);
  auto granted = co_await waitForSeat(flow);
  if (!granted) co_await noteRefusal();
  co_return granted;
}

// A client that ignores Retry-After would otherwise fill the loop with its own refusals.
Task<> FairQueue::noteRefusal() {
  ++refused_;
  if (const auto now = Clock::now(); now - secondBegan_ >= 1s) {
    secondBegan_ = now;
    refusedThisSecond_ = 0;
  }
  // At random, so that they do not all come back in one turn.
  if (++refusedThisSecond_ > kPromptRefusals) co_await sleepFor(Backoff(2s, 2s).next());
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
  if (flow.waiting.size() >= kMostWaitingInFlow || waiting_ >= kMostWaiting) {
    update(flow);
    co_return fail(Fault::Busy, "the queue is full");
  }
  Ticket ticket;
  {
    const auto place = flow.waiting.insert(flow.waiting.end(), &ticket);
    ++waiting_;
    update(flow);
    const ScopeExit giveUp([&] {
      if (ticket.seat) return;
      flow.waiting.erase(place);
      --waiting_;
      update(flow);
    });
    co_await race(ticket.untilSeated(), sleepFor(patience_));
  }
  if (ticket.seat) co_return std::move(ticket.seat);
  co_return fail(Fault::Busy, "no seat came free in {}", formatDuration(patience_));
}

FairQueue::Seat FairQueue::seat(Flow& flow) {
  ++taken_;
  ++flow.taken;
  return Seat(&flow);
}

void FairQueue::release(Flow& flow) {
  --taken_;
  --flow.taken;
  update(flow);
  if (turns_.empty()) return;
  Flow& next = *turns_.front();
  turns_.pop_front();
  next.hasTurn = false;
  Ticket& ticket = *next.waiting.front();
  next.waiting.pop_front();
  --waiting_;
  ticket.seat = seat(next);
  ticket.seated.notify();
  update(next);
}

// Gives the flow a turn or takes it away, and forgets a flow that is idle.
void FairQueue::update(Flow& flow) {
  const bool due = !flow.waiting.empty() && flow.taken < seats_ / 2;
  if (due && !flow.hasTurn) turns_.push_back(&flow);
  if (!due && flow.hasTurn) turns_.remove(&flow);
  flow.hasTurn = due;
  if (flow.taken == 0 && flow.waiting.empty()) flows_.erase(flows_.find(flow.name));
}

}  // namespace postern
