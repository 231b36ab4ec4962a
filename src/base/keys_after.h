#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace postern {

// The next keys, for a walk that lets the loop run between its steps, while the map may change.
// An empty key starts at the first.
template <typename Value>
std::vector<std::string> keysAfter(const std::map<std::string, Value>& map, const std::string& key,
                                   size_t count) {
  std::vector<std::string> keys;
  for (auto next = map.upper_bound(key); next != map.end() && keys.size() < count; ++next)
    keys.push_back(next->first);
  return keys;
}

}  // namespace postern
