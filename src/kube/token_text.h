#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

// Both drop the white space and the byte-order mark around a token. No error repeats any of it.
namespace postern::kube {

// One that a program gave, or that YAML has already unquoted.
Result<std::string> tokenAsWritten(std::string_view text);

// One from a file or an option, where a quote or a space can only be a mistake.
Result<std::string> bareToken(std::string_view text);

}  // namespace postern::kube
