#include "podnet/node/lan/neighbours.h"

#include <algorithm>

namespace postern::podnet::lan {
namespace {

constexpr Duration kBetweenGreetings = 1s;

}  // namespace

bool Neighbours::Place::isHeld(Clock::time_point now) const {
  return isVouched() ? now - seenAt < kTimeAbsentHoldsPlace
                     : now - askedAt < kTimeUnvouchedHoldsPlace;
}

bool Neighbours::hasPlaceFor(const Ip& address, Clock::time_point now) const {
  size_t held = 0;
  size_t unvouched = 0;
  size_t unvouchedThere = 0;
  for (const auto& [neighbour, place] : places_) {
    if (!place.isHeld(now)) continue;
    ++held;
    if (place.isVouched()) continue;
    ++unvouched;
    if (place.address == address) ++unvouchedThere;
  }
  return held < kMostNeighbours && unvouched < kMostUnvouched &&
         unvouchedThere < kMostUnvouchedAtAddress;
}

bool Neighbours::mayGreet(const std::string& node, const Ip& address, Caller caller,
                          Clock::time_point now) {
  std::erase_if(greetedAt_, [&](const auto& one) { return now - one.second >= kBetweenGreetings; });
  if (greetedAt_.contains({address, caller})) return false;
  bool isListed = false;
  bool isWhereItWas = false;
  for (const auto& [neighbour, place] : places_) {
    if (neighbour.node != node) continue;
    isListed = true;
    isWhereItWas = isWhereItWas || (place.isVouched() && place.address == address);
  }
  if (!isListed && !hasPlaceFor(address, now)) return false;
  // A crowd must not keep a vouched neighbour from linking again.
  if (!isWhereItWas && !greetings_.allows(now)) return false;
  greetedAt_[{address, caller}] = now;
  return true;
}

Result<> Neighbours::ask(const Neighbour& neighbour, const Ip& address, Clock::time_point now) {
  if (places_.contains(neighbour)) return {};
  if (!hasPlaceFor(address, now)) return fail(Fault::Busy, "there is no place for a neighbour");
  const auto isFree = [&](const auto& one) { return !one.second.isHeld(now); };
  std::erase_if(places_, [&](const auto& one) { return isFree(one) && !one.second.isVouched(); });
  if (places_.size() == kMostNeighbours) places_.erase(std::ranges::find_if(places_, isFree));
  places_[neighbour] = {address, now, now};
  return {};
}

void Neighbours::hear(const std::vector<Assignment::Vouched>& answers, Clock::time_point now) {
  for (const auto& [neighbour, ranges] : answers) {
    if (!ranges.empty() && places_.size() < kMostNeighbours)
      places_.try_emplace(neighbour, Place{Ip(), now, now});
    const auto found = places_.find(neighbour);
    if (found == places_.end()) continue;
    found->second.isAnswered = true;
    found->second.ranges = ranges;
  }
}

void Neighbours::noteSeen(const Neighbour& neighbour, const Ip& address, Clock::time_point now) {
  const auto found = places_.find(neighbour);
  if (found == places_.end()) return;
  found->second.address = address;
  found->second.seenAt = now;
}

bool Neighbours::awaitsAnswer(const Neighbour& neighbour) const {
  const auto found = places_.find(neighbour);
  return found != places_.end() && !found->second.isAnswered;
}

std::vector<Cidr> Neighbours::rangesOf(const Neighbour& neighbour) const {
  const auto found = places_.find(neighbour);
  return found != places_.end() ? found->second.ranges : std::vector<Cidr>();
}

std::vector<Neighbour> Neighbours::asked() const {
  std::vector<Neighbour> all;
  all.reserve(places_.size());
  for (const auto& [neighbour, place] : places_) all.push_back(neighbour);
  return all;
}

std::vector<Assignment::Vouched> Neighbours::vouched() const {
  std::vector<Assignment::Vouched> all;
  for (const auto& [neighbour, place] : places_) {
    if (place.isVouched()) all.push_back({neighbour, place.ranges});
  }
  return all;
}

}  // namespace postern::podnet::lan
