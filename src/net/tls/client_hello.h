#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace postern::tls {

// The protocols that a client offers by ALPN, from the first bytes that it sends. Nothing if its
// hello is not yet whole.
Result<std::optional<std::vector<std::string>>> protocolsOfferedIn(std::string_view firstBytes);

}  // namespace postern::tls
