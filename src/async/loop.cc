#include "async/loop.h"

#include <event2/event.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cassert>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "base/scope_exit.h"

namespace postern {
namespace {

thread_local Loop* currentLoop = nullptr;

// Tasks that keep waking each other get this many steps before the sockets get their turn.
constexpr int kStepsPerTurn = 1024;
constexpr int kRationsPerTurn = 8;
constexpr int kPostponedPerTurn = 16;

Clock::time_point realNow() { return std::chrono::steady_clock::now(); }

void notifySignal(int /*fd*/, short /*what*/, void* signal) {
  static_cast<Signal*>(signal)->notify();
}

}  // namespace

void Waiter::await_suspend(std::coroutine_handle<> coroutine) {
  coroutine_ = coroutine;
  loop_ = currentLoop;
  list_->push(*this);
}

void Waiter::unlink() {
  previous_->next_ = next_;
  next_->previous_ = previous_;
  previous_ = next_ = this;
}

void WaitList::push(Waiter& waiter) {
  waiter.unlink();
  waiter.previous_ = head_.previous_;
  waiter.next_ = &head_;
  head_.previous_->next_ = &waiter;
  head_.previous_ = &waiter;
}

void WaitList::moveAllTo(WaitList& other) {
  while (!empty()) moveFirstTo(other);
}

void WaitList::moveFirstTo(WaitList& other) { other.push(*head_.next_); }

void WaitList::resumeFirst() {
  Waiter& first = *head_.next_;
  first.unlink();
  first.coroutine_.resume();
}

void Signal::notify() {
  if (!awaited()) return;
  // Otherwise the coroutine would quietly move to this thread.
  assert(waiters_.loopOfFirst() == currentLoop);
  waiters_.moveAllTo(Loop::current().ready_);
}

Task<> Signal::notifyInTurns() {
  constexpr int kNotifiedPerTurn = 16;
  Loop& loop = Loop::current();
  WaitList due;
  const ScopeExit rest([&] { due.moveAllTo(loop.ready_); });
  for (waiters_.moveAllTo(due);; co_await loop.nextTurn()) {
    for (int i = 0; i < kNotifiedPerTurn && !due.empty(); ++i) due.moveFirstTo(loop.ready_);
    if (due.empty()) co_return;
  }
}

void EventDeleter::operator()(event* handle) const { event_free(handle); }
void Loop::BaseDeleter::operator()(event_base* base) const { event_base_free(base); }

Loop::Loop() : wakeup_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  event_config* config = event_config_new();
  event_config_require_features(config, EV_FEATURE_ET);
  event_config_set_flag(
      config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV | EVENT_BASE_FLAG_NO_CACHE_TIME);
  base_.reset(event_base_new_with_config(config));
  event_config_free(config);
  if (!base_ || !wakeup_) {
    throw std::system_error(errno, std::generic_category(), "cannot make an event loop");
  }
  const auto onRing = [](int, short, void* self) { static_cast<Loop*>(self)->runPosted(); };
  wakeupEvent_.reset(event_new(base(), wakeup_.get(), EV_READ | EV_PERSIST, onRing, this));
  event_add(wakeupEvent_.get(), nullptr);
}

Loop::~Loop() {
  if (currentLoop == this) currentLoop = nullptr;
}

Loop& Loop::current() {
  assert(currentLoop != nullptr);
  return *currentLoop;
}

bool Loop::isCurrent() const { return currentLoop == this; }

void Loop::drive(const std::function<void()>& start, const std::function<bool()>& done) {
  // It stays current afterwards: what the task leaves behind may notify as it is destroyed.
  currentLoop = this;
  start();
  for (;;) {
    for (int steps = 0; steps < kStepsPerTurn; ++steps) {
      // One at a time, so that what a second read brings joins the write that waits behind it.
      if (ready_.empty() && !afterOthers_.empty()) afterOthers_.moveFirstTo(ready_);
      if (ready_.empty()) break;
      ready_.resumeFirst();
    }
    if (done()) return;
    wasTurnFull_ = !ready_.empty();
    afterOthers_.moveAllTo(ready_);
    const bool mayBlock = !hasWork() && idle_.empty();
    event_base_loop(base(), mayBlock ? EVLOOP_ONCE : EVLOOP_ONCE | EVLOOP_NONBLOCK);
    if (!hasWork()) idle_.moveAllTo(ready_);
    nextTurn_.moveAllTo(ready_);
    for (rationsLeft_ = kRationsPerTurn; rationsLeft_ > 0 && !rationed_.empty(); --rationsLeft_) {
      rationed_.moveFirstTo(ready_);
    }
    resumePostponed();
  }
}

void Loop::resumePostponed() {
  size_t emptyInARow = 0;
  for (int left = kPostponedPerTurn; hasPostponed_ && left > 0;) {
    WaitList& queue = postponed_.at(nextOfPostponed_++ % kQueuesOfPostponed);
    if (queue.empty()) {
      hasPostponed_ = ++emptyInARow < kQueuesOfPostponed;
      continue;
    }
    queue.moveFirstTo(ready_);
    emptyInARow = 0;
    --left;
  }
}

Waiter Loop::rationed() {
  if (rationsLeft_ == 0) return Waiter(&rationed_);
  --rationsLeft_;
  return Waiter(&ready_);
}

void Loop::post(Job job) {
  const std::scoped_lock lock(postedMutex_);
  posted_.push_back(std::move(job));
  ++jobsPosted_;
  if (posted_.size() == 1) eventfd_write(wakeup_.get(), 1);
}

uint64_t Loop::jobsPosted() const {
  const std::scoped_lock lock(postedMutex_);
  return jobsPosted_;
}

void Loop::runPosted() {
  eventfd_t rings = 0;
  eventfd_read(wakeup_.get(), &rings);
  std::vector<Job> jobs;
  {
    const std::scoped_lock lock(postedMutex_);
    jobs.swap(posted_);
  }
  for (Job& job : jobs) std::exchange(job, nullptr)();
}

Timer::Timer(Duration duration, Follows follows) {
  if (follows == Follows::AnyClock && duration > 0s && TimeSource::isInUse()) {
    due_ = Clock::now() + duration;
    Loop::current().manualTimers_.emplace(due_, this);
    return;
  }
  due_ = realNow() + duration;
  // libevent's clock is the coarse one, and may be a tick behind when a timer is set.
  const auto onTimeout = [](int, short, void* argument) {
    auto* self = static_cast<Timer*>(argument);
    realNow() < self->due_ ? self->arm() : self->elapsed.notify();
  };
  event_.reset(evtimer_new(Loop::current().base(), onTimeout, this));
  arm();
}

Timer::~Timer() {
  if (event_) return;
  std::erase_if(Loop::current().manualTimers_,
                [this](const auto& due) { return due.second == this; });
}

void Timer::arm() {
  const auto micros = std::max<Duration>(due_ - realNow(), Duration::zero()) / 1us;
  const timeval delay{.tv_sec = micros / 1'000'000, .tv_usec = micros % 1'000'000};
  evtimer_add(event_.get(), &delay);
}

Task<> sleepFor(Duration duration) {
  Timer timer(duration);
  co_await timer.elapsed.wait();
}

Task<> forever() { co_await std::suspend_always(); }

Task<> untilInterrupted() {
  Signal caught;
  event_base* base = Loop::current().base();
  const EventHandle interrupt(evsignal_new(base, SIGINT, notifySignal, &caught));
  const EventHandle terminate(evsignal_new(base, SIGTERM, notifySignal, &caught));
  evsignal_add(interrupt.get(), nullptr);
  evsignal_add(terminate.get(), nullptr);
  co_await caught.wait();
}

Task<> untilHungUp() {
  struct sigaction present{};
  ::sigaction(SIGHUP, nullptr, &present);
  Signal caught;
  const EventHandle hangUp(evsignal_new(Loop::current().base(), SIGHUP, notifySignal, &caught));
  if (present.sa_handler != SIG_IGN) evsignal_add(hangUp.get(), nullptr);
  co_await caught.wait();
}

}  // namespace postern
