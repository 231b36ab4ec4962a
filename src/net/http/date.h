#pragma once

#include <optional>
#include <string>

#include "base/time.h"
#include "net/http/headers.h"

namespace postern::http {

// The time in a message's Date header, if that has the form which RFC 9110 asks of senders.
std::optional<WallTime> dateIn(const Headers& headers);
std::string formatDate(WallTime time);

}  // namespace postern::http
