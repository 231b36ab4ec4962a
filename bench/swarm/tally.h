#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

namespace postern::swarm {

// What all the nodes of a swarm hold and have seen.
struct Tally {
  // "tunnels N greetings N watches N lists N version N misordered N", where the version is that of
  // the newest Service that every watcher of Services has seen.
  [[nodiscard]] std::string text() const;

  size_t tunnels = 0;
  size_t greetings = 0;  // Tunnels that have ever opened.
  size_t watches = 0;
  size_t lists = 0;
  size_t misordered = 0;  // Events that were no newer than what came before them.
  std::map<uint64_t, size_t> serviceWatchersByVersion;
};

}  // namespace postern::swarm
