#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

namespace postern::kube {

// One YAML document as JSON, with every scalar as text. An error gives the line, and never quotes
// it, since it may hold a secret.
Result<json::Value> parseYaml(std::string_view text);
Result<json::Value> loadYaml(const std::string& path);

}  // namespace postern::kube
