#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace postern::kube {

// YAML as it was saved or pasted, with its punctuation and indentation put right. What stands
// inside a value stays as it is, and every line keeps its number.
Result<std::string> cleanYaml(std::string_view saved);

}  // namespace postern::kube
