#include "tally.h"

#include <fmt/core.h>

namespace postern::swarm {

std::string Tally::text() const {
  const auto& versions = serviceWatchersByVersion;
  return fmt::format("tunnels {} greetings {} watches {} lists {} version {} misordered {}",
                     tunnels, greetings, watches, lists,
                     versions.empty() ? 0 : versions.begin()->first, misordered);
}

}  // namespace postern::swarm
