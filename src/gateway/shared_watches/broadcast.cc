#include "gateway/shared_watches/broadcast.h"

#include <algorithm>

namespace postern::gateway::shared_watches {
namespace {

// A packet costs far more than the events in it. So after a round of sending, the events of a few
// times its length gather for the next. A lone event, or a small audience, never waits.
constexpr Duration kPausePerWatcher = 50us;
constexpr Duration kLongestPause = 250ms;

}  // namespace

Task<> Broadcast::Audience::keepWaking() {
  for (;;) {
    while (!hasNews_) co_await news_.wait();
    hasNews_ = false;
    co_await changed.notifyInTurns();
    const Duration pause = weak_from_this().use_count() * kPausePerWatcher;
    if (pause >= 1ms) co_await sleepFor(std::min(pause, kLongestPause));
  }
}

std::shared_ptr<Broadcast::Audience> Broadcast::audience() {
  const std::scoped_lock lock(mutex_);
  std::weak_ptr<Audience>& known = audiences_[&Loop::current()];
  auto audience = known.lock();
  if (!audience) known = audience = std::make_shared<Audience>();
  return audience;
}

void Broadcast::announce() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(audiences_, [](const auto& entry) { return entry.second.expired(); });
  for (const auto& [loop, audience] : audiences_) {
    loop->post([weak = audience] {
      if (const auto present = weak.lock()) {
        present->hasNews_ = true;
        present->news_.notify();
      }
    });
  }
}

}  // namespace postern::gateway::shared_watches
