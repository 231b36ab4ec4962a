#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"

namespace postern::kube {

// Without padding.
std::optional<std::string> fromBase64Url(std::string_view text);

// What a service-account token says of itself. Null unless it is a JWT in the compact form.
json::Value unverifiedClaimsOf(std::string_view token);

}  // namespace postern::kube
