#include "fleet/histories.h"

#include <algorithm>
#include <utility>

#include "base/keys_after.h"
#include "base/text.h"

namespace postern::fleet {
namespace {

constexpr size_t kMostRuns = 1024;
constexpr size_t kSweptAtOnce = 256;
// Another server may tell of a node before its record has come.
constexpr Duration kTimeForRecord = 5min;
constexpr Duration kBetweenDuplicates = 20s;

// No node's name has a space.
std::string keyOf(const Run& run) {
  return fmt::format("{} {}", run.server.get(), numberOf(run.started));
}

Instant lastActivityIn(const History& history) {
  if (history.connections.empty()) return history.duplicateSeen;
  return history.connections.back().ended.value_or(history.connections.back().began);
}

// Silence is noticed only once it has lasted.
Instant lastHeard(const Connection& ending, std::string_view reason) {
  const auto silence = std::chrono::floor<std::chrono::milliseconds>(tunnel::kLongestSilence);
  return std::max(ending.began, instantNow() - (reason.contains("silent for") ? silence : 0ms));
}

}  // namespace

const History& Histories::stored(const std::string& node) const {
  static const History kNone;
  const auto found = entries_.find(node);
  return found != entries_.end() ? found->second.history : kNone;
}

void Histories::note(const std::string& node, const routing::TunnelEvent& event) {
  using enum routing::TunnelEvent::Kind;
  if (event.kind == Duplicated) return noteDuplicate(node, event.text);
  if (event.kind == Opened) return open(node, *event.tunnel);
  const auto known = open_.find(event.tunnel);
  if (known == open_.end()) return;
  const Instant began = known->second;
  if (event.kind == Ended) open_.erase(known);
  const std::vector<Connection>& all = stored(node).connections;
  const auto found = std::ranges::find_if(
      all, [&](const Connection& one) { return one.began == began && one.run == own_; });
  if (found == all.end()) return;
  Connection next = *found;
  ++next.revision;
  if (event.kind == Ended) {
    next.ended = lastHeard(next, event.text);
    next.loss = lossIn(event.text);
    next.detail = printable(event.text, 200);
  } else if (event.kind == Versioned) {
    next.version = printable(event.text, 40);
  } else if (std::exchange(next.clockAhead, event.clockAhead) == 0s) {
    next.clockSince = instantNow();
  }
  update(node, {.connections = {std::move(next)}});
}

// A tunnel that answers again after a stall is a new connection, of which the rest still holds.
void Histories::open(const std::string& node, const tunnel::Tunnel& tunnel) {
  if (open_.contains(&tunnel)) return;
  Connection next{.run = own_, .began = instantNow(), .from = tunnel.from().text()};
  if (const std::vector<Connection>& all = stored(node).connections; !all.empty()) {
    const Connection& last = all.back();
    // It must sort last, whatever the servers' clocks say.
    next.began = std::max(next.began, last.began + 1ms);
    next.number = last.number + 1;
    if (last.run == own_ && last.from == next.from) {
      next.version = last.version;
      next.clockAhead = last.clockAhead;
      next.clockSince = last.clockSince;
    }
  }
  open_[&tunnel] = next.began;
  update(node, {.connections = {std::move(next)}});
}

void Histories::noteDuplicate(const std::string& node, const std::string& warning) {
  const History& before = stored(node);
  const Instant now = instantNow();
  if (now - before.duplicateSeen < kBetweenDuplicates) return;
  const bool goesOn = now - before.duplicateSeen < routing::kLifeOfDuplicateWarning;
  update(node, {.duplicateSeen = now,
                .duplicateSince = goesOn ? before.duplicateSince : now,
                .duplicateWarning = printable(warning, 500)});
}

void Histories::update(const std::string& node, const History& news) {
  if (entries_.size() >= kMostNodes && !entries_.contains(node)) return;
  const auto place = entries_.try_emplace(node).first;
  auto& [history, change] = place->second;
  if (!history.connections.empty()) outages_.remove(history.last());
  const bool hasChanged = history.merge(news);
  if (!history.connections.empty()) outages_.add(history.last());
  if (!hasChanged) return;
  byChange_.erase(std::exchange(change, ++changeCount_));
  byChange_[change] = place;
  onChange(node);
  changed.notify();
}

void Histories::forget(const std::string& node) {
  const auto found = entries_.find(node);
  if (found == entries_.end()) return;
  const auto& [history, change] = found->second;
  if (!history.connections.empty()) outages_.remove(history.last());
  byChange_.erase(change);
  onForget(node);
  entries_.erase(found);
}

void Histories::beat() {
  runs_[own_] = {instantNow(), Clock::now()};
  for (auto& [run, life] : runs_) {
    if (!life.lastHeard || Clock::now() - *life.lastHeard <= 3 * kHeartbeat) continue;
    life.lastHeard.reset();
    onChange("");
  }
  changed.notify();
}

void Histories::sweep(const std::function<bool(const std::string&)>& isKnown) {
  const std::vector<std::string> nodes = keysAfter(entries_, lastSwept_, kSweptAtOnce);
  lastSwept_ = nodes.size() == kSweptAtOnce ? nodes.back() : "";
  for (const std::string& node : nodes) {
    if (!isKnown(node) && instantNow() - lastActivityIn(stored(node)) > kTimeForRecord)
      forget(node);
  }
}

History Histories::of(const std::string& node) const {
  History history = stored(node);
  for (Connection& one : history.connections) {
    if (one.ended) continue;
    const auto run = runs_.find(one.run);
    if (run != runs_.end() && run->second.lastHeard) continue;
    one.ended = std::max(one.began, run != runs_.end() ? run->second.lastAlive : Instant());
    one.loss = Loss::ServerLost;
  }
  return history;
}

std::vector<Histories::Line> Histories::changesAfter(Cursor& cursor, size_t most) const {
  std::vector<Line> lines;
  std::erase_if(cursor.runs, [this](const auto& told) { return !runs_.contains(told.first); });
  for (const auto& [run, life] : runs_) {
    if (std::exchange(cursor.runs[run], life.lastAlive) == life.lastAlive) continue;
    const json::Object line{{"server", run.server.get()},
                            {"started", numberOf(run.started)},
                            {"alive", numberOf(life.lastAlive)},
                            {"own", run == own_}};
    lines.push_back({keyOf(run), json::serialize(line)});
  }
  for (auto next = byChange_.upper_bound(cursor.change); next != byChange_.end() && most-- > 0;
       ++next) {
    const auto& [node, entry] = *next->second;
    json::Object line = entry.history.encode();
    line["node"] = node;
    lines.push_back({node, json::serialize(line)});
    cursor.change = next->first;
  }
  return lines;
}

void Histories::merge(const json::Value& line, From from) {
  if (const std::string node = json::text(line, "/node"); isDnsName(node))
    return update(node, History::decode(line));
  if (!json::at(line, "/alive").is_number() || runIn(line) == own_) return;
  Life& life = runs_[runIn(line)];
  life.lastAlive = std::max(life.lastAlive, instantAt(line, "/alive"));
  if (from == From::Server && json::flag(line, "/own")) life.lastHeard = Clock::now();
  if (runs_.size() <= kMostRuns) return;
  const auto oldest = std::ranges::min_element(runs_, {}, [](const auto& one) {
    return std::pair(one.second.lastHeard.has_value(), one.second.lastAlive);
  });
  onForget(keyOf(oldest->first));
  runs_.erase(oldest);
}

}  // namespace postern::fleet
