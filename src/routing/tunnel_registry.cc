#include "routing/tunnel_registry.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "kube/causes.h"

namespace postern::routing {

std::shared_ptr<tunnel::Tunnel> TunnelRegistry::Entry::best() const {
  for (const auto& tunnel : tunnels | std::views::reverse) {
    if (!tunnel->isStalled) return tunnel;
  }
  return nullptr;
}

void TunnelRegistry::add(const std::string& node, std::shared_ptr<tunnel::Tunnel> tunnel) {
  Entry& entry = entries_[node];
  auto& tunnels = entry.tunnels;
  if (tunnels.size() == mostPerNode_) {
    tunnels.front()->hangUp(
        fmt::format("node {} has connected again, from {}", node, tunnel->from().text()));
    tunnels.erase(tunnels.begin());
  }
  const auto place =
      std::ranges::upper_bound(tunnels, tunnel->opened(), {}, &tunnel::Tunnel::opened);
  onEvent(node, {TunnelEvent::Kind::Opened, tunnel.get()});
  tunnels.insert(place, std::move(tunnel));
  noteChange(node, entry);
}

void TunnelRegistry::remove(const std::string& node, const tunnel::Tunnel& tunnel,
                            const std::string& why) {
  onEvent(node, {TunnelEvent::Kind::Ended, &tunnel, why});
  const auto entry = entries_.find(node);
  if (entry == entries_.end()) return;
  std::erase_if(entry->second.tunnels, [&](const auto& held) { return held.get() == &tunnel; });
  entry->second.lastEnd = fmt::format("the last one ended at {}: {}", formatTime(wallNow()), why);
  if (!tunnel.isStalled) entry->second.lastEnded = Clock::now();
  noteChange(node, entry->second);
}

void TunnelRegistry::noteStall(const std::string& node, tunnel::Tunnel& tunnel, bool isStalled) {
  tunnel.isStalled = isStalled;
  const auto entry = entries_.find(node);
  if (entry == entries_.end()) return;
  onEvent(node, {isStalled ? TunnelEvent::Kind::Ended : TunnelEvent::Kind::Opened, &tunnel,
                 "its link stopped answering"});
  if (isStalled) {
    entry->second.lastEnd = fmt::format("its link stopped answering at {}", formatTime(wallNow()));
    entry->second.lastEnded = Clock::now();
  }
  noteChange(node, entry->second);
}

void TunnelRegistry::noteChange(const std::string& node, Entry& entry) {
  if (std::exchange(entry.isCounted, entry.best() != nullptr)) --connected_;
  if (entry.isCounted) ++connected_;
  onChange(node);
}

std::span<const std::shared_ptr<tunnel::Tunnel>> TunnelRegistry::tunnelsOf(
    const std::string& node) const {
  const auto entry = entries_.find(node);
  if (entry == entries_.end()) return {};
  return entry->second.tunnels;
}

Clock::time_point TunnelRegistry::lastEnded(const std::string& node) const {
  const auto entry = entries_.find(node);
  return entry != entries_.end() ? entry->second.lastEnded : Clock::time_point();
}

void TunnelRegistry::forEach(
    const std::function<void(const std::string&, tunnel::Tunnel&)>& visit) const {
  for (const auto& [node, entry] : entries_) {
    for (const auto& tunnel : entry.tunnels) visit(node, *tunnel);
  }
}

Task<> TunnelRegistry::walk(std::function<void(const std::string&, tunnel::Tunnel&)> visit) const {
  constexpr size_t kWalkedInTurn = 512;
  for (std::string last;; co_await Loop::current().nextTurn()) {
    const std::vector<std::string> nodes = nodesAfter(last, kWalkedInTurn);
    for (const std::string& node : nodes) {
      for (const auto& tunnel : tunnelsOf(node)) visit(node, *tunnel);
    }
    if (nodes.size() < kWalkedInTurn) co_return;
    last = nodes.back();
  }
}

void TunnelRegistry::noteDuplicate(const std::string& node, std::string warning) {
  onEvent(node, {TunnelEvent::Kind::Duplicated, nullptr, warning});
  duplicates_[node] = {std::move(warning), Clock::now() + kLifeOfDuplicateWarning};
}

std::string TunnelRegistry::duplicateWarning(const std::string& node) const {
  const auto found = duplicates_.find(node);
  return found != duplicates_.end() && Clock::now() < found->second.second ? found->second.first
                                                                           : "";
}

void TunnelRegistry::forget(const std::string& node) {
  duplicates_.erase(node);
  const auto entry = entries_.extract(node);
  if (entry.empty()) return;
  if (entry.mapped().isCounted) --connected_;
  for (const auto& tunnel : entry.mapped().tunnels) {
    tunnel->hangUp(fmt::format("node {} {}", node, kube::kWasDeleted));
  }
  onChange(node);
}

Result<std::shared_ptr<tunnel::Tunnel>> TunnelRegistry::find(const std::string& node) const {
  const auto entry = entries_.find(node);
  if (entry == entries_.end()) return fail(Fault::Unreachable, "no tunnel: {}", absence_);
  if (auto best = entry->second.best()) return best;
  const Entry& away = entry->second;
  if (away.lastEnded == Clock::time_point())
    return fail(Fault::Unreachable, "no tunnel: {}", away.lastEnd);
  return fail(
      Fault::Unreachable, "no tunnel: {}; it has been away for {}", away.lastEnd,
      formatDuration(std::chrono::floor<std::chrono::seconds>(Clock::now() - away.lastEnded)));
}

std::pair<std::string, std::shared_ptr<tunnel::Tunnel>> TunnelRegistry::nextHealthy(
    const std::function<bool(const std::string&)>& qualifies, Turn turn) const {
  auto entry = entries_.upper_bound(*lastPicked_.get());
  for (size_t left = entries_.size(); left > 0; --left, ++entry) {
    if (entry == entries_.end()) entry = entries_.begin();
    const auto& tunnels = entry->second.tunnels;
    if (tunnels.empty() || tunnels.back()->isAiling || !qualifies(entry->first)) continue;
    if (turn == Turn::Take) lastPicked_.set(entry->first);
    return {entry->first, tunnels.back()};
  }
  return {};
}

}  // namespace postern::routing
