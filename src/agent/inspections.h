#pragma once

#include "agent/config.h"
#include "tunnel/dialer.h"

namespace postern::agent {

// Runs host checks for the server. Each run is `postern node inspect` in a child, so that nothing
// blocks the agent's loop or stays in its memory, and so that it can give up root.
class Inspections {
 public:
  Inspections() = default;
  explicit Inspections(Duration longest) : longest_(longest) {}

  // The child's standard input and output. Destroying the stream kills it, and so does the end of
  // its time, whether or not anyone reads.
  tunnel::DialResult start(const Config& config);
  tunnel::DialResult start(std::vector<std::string> command);
  // For the check `mtu` to report. Empty if there is none.
  void noteBlackHole(std::string description) { blackHole_ = std::move(description); }

 private:
  class Run;

  Duration longest_ = 15min;
  int running_ = 0;
  std::string blackHole_;
};

}  // namespace postern::agent
