#pragma once

#include <string_view>

#include "cli/command.h"

namespace postern::cli {

Option yesOption();

// Shows what is at stake on standard error. Unless --yes was given, it then asks the question, and
// fails unless a user at a terminal agrees.
Result<> confirm(const Settings& settings, std::string_view stakes, std::string_view question);

}  // namespace postern::cli
