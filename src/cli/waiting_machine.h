#pragma once

#include <string>
#include <string_view>

#include "base/json.h"
#include "cli/command.h"

namespace postern::cli {

// Anyone with a token can be the one machine that waits. So with no --fingerprint, a user at a
// terminal is shown it and asked. Gives the fields that tie the request to what was shown, which
// are none if nobody was asked.
Result<json::Object> confirmWaitingMachine(const Settings& settings, const std::string& name,
                                           std::string_view question);

}  // namespace postern::cli
