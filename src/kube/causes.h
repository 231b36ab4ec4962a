#pragma once

#include <string_view>

#include "base/error.h"

// A refusal that comes over the wire has only a status and words. This is the one place that reads
// a Cause from them.
namespace postern::kube {

// Postern's own words. Every version looks for them, so they are part of its protocol.
constexpr std::string_view kIsWaiting = "is waiting for an administrator";
constexpr std::string_view kNothingChanged = "nothing was changed";
constexpr std::string_view kIsRevoked = "is revoked";
constexpr std::string_view kWasDeleted = "was deleted";
constexpr std::string_view kWasReplaced = "was replaced";

// The same error, with the cause that its words name.
Error recognized(Error refusal);

}  // namespace postern::kube
