#include "tunnel/registry.h"

#include <algorithm>
#include "io/cross_loop.h"

namespace postern::tunnel {

Task<DialResult> Tunnel::dial(HostPort target) {
  const bool foreign = &home_ != &Loop::current();
  return runOn(home_, [self = shared_from_this(), to = std::move(target), foreign] {
    return self->dialAtHome(to, foreign);
  });
}

Task<DialResult> Tunnel::dialAtHome(HostPort target, bool forAnotherLoop) {
  if (dialer_ == nullptr) co_return fail(Fault::Unreachable, "its tunnel has just ended");
  CO_TRY_ASSIGN(auto stream, co_await dialer_->dial(std::move(target)));
  co_return forAnotherLoop ? shareAcrossLoops(std::move(stream)) : std::move(stream);
}

Task<Dialer::Health> Tunnel::health() {
  return callOn(home_, [self = shared_from_this()] {
    return self->dialer_ != nullptr ? self->dialer_->health() : Dialer::Health();
  });
}

void Tunnel::hangUp(std::string reason) {
  home_.post([self = shared_from_this(), why = std::move(reason)] {
    if (self->dialer_ != nullptr) self->dialer_->hangUp(why);
  });
}

void Registry::add(const std::string& node, std::shared_ptr<Tunnel> tunnel) {
  auto& tunnels = entries_[node].tunnels;
  if (tunnels.size() == 2) {
    tunnels.front()->hangUp(
        fmt::format("node {} has connected again, from {}", node, tunnel->from().text()));
    tunnels.erase(tunnels.begin());
  }
  tunnels.push_back(std::move(tunnel));
}

void Registry::remove(const std::string& node, const Tunnel& tunnel, const std::string& why) {
  const auto entry = entries_.find(node);
  if (entry == entries_.end()) return;
  std::erase_if(entry->second.tunnels, [&](const auto& held) { return held.get() == &tunnel; });
  entry->second.lastEnd = fmt::format("the last one ended at {}: {}", formatTime(wallNow()), why);
}

size_t Registry::connectedNodes() const {
  return static_cast<size_t>(std::ranges::count_if(
      entries_, [](const auto& entry) { return !entry.second.tunnels.empty(); }));
}

void Registry::forget(const std::string& node) {
  const auto entry = entries_.extract(node);
  if (entry.empty()) return;
  for (const auto& tunnel : entry.mapped().tunnels) {
    tunnel->hangUp(fmt::format("node {} was deleted", node));
  }
}

Result<std::shared_ptr<Tunnel>> Registry::find(const std::string& node) const {
  const auto entry = entries_.find(node);
  if (entry == entries_.end()) return fail(Fault::Unreachable, "no tunnel: {}", absence_);
  if (!entry->second.tunnels.empty()) return entry->second.tunnels.back();
  return fail(Fault::Unreachable, "no tunnel: {}", entry->second.lastEnd);
}

std::pair<std::string, std::shared_ptr<Tunnel>> Registry::nextHealthy(
    const std::function<bool(const std::string&)>& qualifies) const {
  auto entry = entries_.upper_bound(lastPicked_);
  for (size_t left = entries_.size(); left > 0; --left, ++entry) {
    if (entry == entries_.end()) entry = entries_.begin();
    const auto& tunnels = entry->second.tunnels;
    if (tunnels.empty() || tunnels.back()->isAiling || !qualifies(entry->first)) continue;
    lastPicked_ = entry->first;
    return {entry->first, tunnels.back()};
  }
  return {};
}

}  // namespace postern::tunnel
