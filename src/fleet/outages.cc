#include "fleet/outages.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"

namespace postern::fleet {
namespace {

// Tunnels that are cut together were last heard up to one ping apart.
using Period = std::chrono::duration<int64_t, std::ratio<20>>;
// Past that, steady losses in a large fleet are not one event.
constexpr int kMostPeriodsEachWay = 15;

Instant periodOf(Instant time) { return std::chrono::floor<Period>(time); }

bool isOfLink(const Connection& one) {
  return one.loss == Loss::Silent || one.loss == Loss::Closed;
}

template <typename Counts>
void addTo(Counts& counts, const typename Counts::key_type& key, ptrdiff_t change) {
  counts[key] += change;
  if (counts[key] == 0) counts.erase(key);
}

}  // namespace

std::string Outage::id() const {
  return fmt::format("{} {}{} at {}", kind == Kind::Address ? "address" : "server", place,
                     isOfRun ? ", started" : "",
                     formatTime(std::chrono::floor<std::chrono::seconds>(since)));
}

void Outages::count(const Connection& last, ptrdiff_t change) {
  if (!last.ended || last.loss == Loss::ServerStopped) return addTo(held_, last.run, change);
  if (!isOfLink(last)) return;
  const auto countAt = [&](std::map<std::string, Periods>& places, const std::string& place) {
    addTo(places[place], periodOf(*last.ended), change);
    if (places[place].empty()) places.erase(place);
  };
  countAt(byAddress_, last.host());
  countAt(byServer_, last.run.server);
}

Outage Outages::around(Outage::Kind kind, const std::map<std::string, Periods>& places,
                       const std::string& place, Instant time) {
  Outage outage{kind, place, periodOf(time), 0};
  const auto found = places.find(place);
  if (found == places.end()) return outage;
  const Periods& periods = found->second;
  for (int i = 0; i < kMostPeriodsEachWay && periods.contains(outage.since - Period(1)); ++i)
    outage.since -= Period(1);
  for (int i = 0; i <= 2 * kMostPeriodsEachWay && periods.contains(outage.since + Period(i)); ++i)
    outage.nodes += static_cast<size_t>(periods.at(outage.since + Period(i)));
  return outage;
}

size_t Outages::heldBy(const std::string& server) const {
  ptrdiff_t nodes = 0;
  for (auto run = held_.lower_bound({CommonText(server), Instant::min()});
       run != held_.end() && run->first.server == server; ++run) {
    nodes += run->second;
  }
  return static_cast<size_t>(nodes);
}

std::optional<Outage> Outages::of(const Connection& last) const {
  using enum Outage::Kind;
  if (!last.ended) return std::nullopt;
  Outage outage{Server, last.run.server, last.run.started, 0};
  if (last.loss == Loss::ServerLost || last.loss == Loss::ServerStopped) {
    outage.isOfRun = true;
    if (const auto held = held_.find(last.run); held != held_.end())
      outage.nodes = static_cast<size_t>(held->second);
  } else if (isOfLink(last)) {
    outage = around(Address, byAddress_, last.host(), *last.ended);
    // A server's own link has failed only if it has lost most of its nodes, and those are many more
    // than a site's.
    const Outage wider = around(Server, byServer_, last.run.server, *last.ended);
    if (wider.nodes > 2 * std::max(outage.nodes, kFewestNodes) &&
        wider.nodes > heldBy(last.run.server)) {
      outage = wider;
    }
  }
  return outage.nodes >= kFewestNodes ? std::optional(outage) : std::nullopt;
}

}  // namespace postern::fleet
