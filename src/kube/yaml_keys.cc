#include "kube/yaml_keys.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/text.h"

namespace postern::kube {
namespace {

std::string lettersOf(std::string_view key) {
  std::string letters = lowerCase(key.substr(0, 80));
  std::erase_if(letters, [](char c) { return c == '-' || c == '_' || c == ' '; });
  return letters;
}

// Insertions and deletions only, so that a key is near to one that it abbreviates, and two swapped
// letters cost as much as one wrong one.
size_t editsBetween(const std::string& a, const std::string& b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      diagonal = std::exchange(row[i], c == b[i - 1] ? diagonal : std::min(row[i], row[i - 1]) + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string placeOf(const KeyLines& lines, const std::string& path) {
  const auto found = lines.find(path);
  return found == lines.end() ? "" : fmt::format("line {}: ", found->second);
}

std::string nearestKey(std::string_view key, const std::vector<std::string>& known) {
  const std::string given = lettersOf(key);
  const auto nearest = std::ranges::min_element(known, {}, [&](const std::string& candidate) {
    const std::string letters = lettersOf(candidate);
    return 1000 * editsBetween(given, letters) / (given.size() + letters.size() + 1);
  });
  return nearest == known.end() ? "" : *nearest;
}

bool isMisspelling(std::string_view key, std::string_view known) {
  const std::string given = lettersOf(key);
  const std::string letters = lettersOf(known);
  // One wrong letter takes two edits, and makes another word of a short one.
  const size_t allowed = letters.size() < 5 ? 1 : letters.size() < 16 ? 2 : 4;
  return editsBetween(given, letters) <= allowed;
}

}  // namespace postern::kube
