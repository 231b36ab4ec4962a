#pragma once

#include <optional>
#include <string_view>
#include <vector>

// Finds the parts of a JSON text and leaves them as they are written. Parsing and writing it again
// would round numbers, and take several times the time and memory. The parts are not validated.
namespace postern::kube::cache::json_slices {

struct Member {
  std::string_view name;  // Without its quotes, and with any escapes.
  std::string_view value;
};
using Members = std::vector<Member>;

// Nothing unless the text is one object, or one array.
std::optional<Members> membersOf(std::string_view object);
std::optional<std::vector<std::string_view>> elementsOf(std::string_view array);

// Empty if there is none.
std::string_view valueOf(const Members& members, std::string_view name);

}  // namespace postern::kube::cache::json_slices
