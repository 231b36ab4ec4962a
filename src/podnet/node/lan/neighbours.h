#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/rate_limit.h"
#include "podnet/messages.h"

namespace postern::podnet::lan {

// Whom the agent asks its server about, and the server's last word on each. Does no I/O.
//
// One that is refused stays on the list: its next try then costs the uplink nothing, and the server
// says so if it changes its mind.
class Neighbours {
 public:
  enum class Caller : uint8_t { ThisNode, Other };

  // An honest node holds such a place for one round trip, so these bound only what others cost.
  static constexpr size_t kMostUnvouched = 16;
  static constexpr size_t kMostUnvouchedAtAddress = 2;
  static constexpr Duration kTimeUnvouchedHoldsPlace = 10min;
  static constexpr Duration kTimeAbsentHoldsPlace = 24h;

  // Whether to spend a handshake on a beacon that names this node. It counts as spent.
  bool mayGreet(const std::string& node, const Ip& address, Caller caller, Clock::time_point now);
  // Puts it on the list, unless it is there.
  Result<> ask(const Neighbour& neighbour, const Ip& address, Clock::time_point now);
  // What is not mentioned stays as it was. It also takes what vouched() gave in an earlier life.
  void hear(const std::vector<Assignment::Vouched>& answers, Clock::time_point now);
  // While it is linked.
  void noteSeen(const Neighbour& neighbour, const Ip& address, Clock::time_point now);
  void forgetAll() { places_.clear(); }

  [[nodiscard]] bool awaitsAnswer(const Neighbour& neighbour) const;
  // None unless it is vouched for.
  [[nodiscard]] std::vector<Cidr> rangesOf(const Neighbour& neighbour) const;
  [[nodiscard]] std::vector<Neighbour> asked() const;
  [[nodiscard]] std::vector<Assignment::Vouched> vouched() const;

 private:
  struct Place {
    [[nodiscard]] bool isVouched() const { return !ranges.empty(); }
    [[nodiscard]] bool isHeld(Clock::time_point now) const;

    Ip address;
    Clock::time_point askedAt;
    Clock::time_point seenAt;
    bool isAnswered = false;
    std::vector<Cidr> ranges;
  };

  [[nodiscard]] bool hasPlaceFor(const Ip& address, Clock::time_point now) const;

  std::map<Neighbour, Place> places_;
  std::map<std::pair<Ip, Caller>, Clock::time_point> greetedAt_;
  RateLimit greetings_{64, 16};
};

}  // namespace postern::podnet::lan
