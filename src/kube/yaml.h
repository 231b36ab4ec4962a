#pragma once

#include <string>
#include <string_view>

#include "base/json.h"
#include "kube/yaml_keys.h"

namespace postern::kube {

// One YAML document, in UTF-8 or UTF-16, as JSON with every scalar as text. An error gives the
// line, and never quotes it, since it may hold a secret.
Result<json::Value> parseYaml(std::string_view text, KeyLines* lines = nullptr);
Result<json::Value> loadYaml(const std::string& path, KeyLines* lines = nullptr);

}  // namespace postern::kube
