#pragma once

#include <string>
#include <vector>

#include "base/json.h"

namespace postern::kube {

// One YAML document for each, in block style and with the keys in their order, for people to read.
// Fails for a text that is not UTF-8.
Result<std::string> toYaml(const std::vector<json::Object>& documents);

}  // namespace postern::kube
