#pragma once

#include <optional>
#include <string_view>

namespace postern::kube {

// The value of "250m", "1.5Gi" or "1e3". Nothing if it is no quantity, or is negative.
std::optional<double> parseQuantity(std::string_view text);

}  // namespace postern::kube
