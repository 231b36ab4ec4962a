#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace postern::kube {

// The line of each key in a document, by its path, such as "rules.0.level".
using KeyLines = std::map<std::string, int>;

// "line 3: ", to begin an error with, or nothing if the document has no such key.
std::string placeOf(const KeyLines& lines, const std::string& path);

// The known key that takes the fewest edits to reach, whatever its case and its hyphens.
std::string nearestKey(std::string_view key, const std::vector<std::string>& known);

// Whether it is the known key but for its case, its hyphens and a slip of the hand.
bool isMisspelling(std::string_view key, std::string_view known);

}  // namespace postern::kube
