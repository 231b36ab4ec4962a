#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "base/time.h"

namespace postern::gateway::pod_streams {

// An empty name is a node that is not known, and so may be any.
inline bool mayBeSameNode(std::string_view one, std::string_view other) {
  return one.empty() || other.empty() || one == other;
}

// A dial to a kubelet that was cut.
struct Cut {
  std::string node;
  Clock::time_point firstWrite;
  Clock::time_point lastWrite;
  Clock::time_point at;
  Duration uncertainty{};  // How much earlier each of those times may have been.
};

// A server's latest cuts, for the other servers to ask about. Times travel as ages, so the servers'
// clocks need not agree.
class CutLog {
 public:
  static constexpr size_t kMostCuts = 1024;

  // In the order of their times.
  void add(Cut cut);
  // Fails if one that is asked for may have been dropped.
  [[nodiscard]] Result<json::Object> encode(std::string_view node, Clock::time_point since,
                                            Clock::time_point now) const;
  // Another server wrote the answer at some moment between the two times.
  static std::vector<Cut> decode(const json::Value& answer, Clock::time_point asked,
                                 Clock::time_point answered);

 private:
  std::deque<Cut> cuts_;
  std::map<std::string, Clock::time_point> lastDropped_;  // By node, so that none spoils another's.
};

}  // namespace postern::gateway::pod_streams
