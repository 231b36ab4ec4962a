#pragma once

#include <optional>

#include "auth/call.h"
#include "base/time.h"

namespace postern::auth {

// From the Authorization header, as the API server reads it. Empty if there is none.
std::string_view bearerToken(Call& call);

// Takes the token out of a WebSocket's subprotocols, where browsers must put it. None stays there,
// whatever the outcome. Empty if there is none.
Result<std::string> takeSubprotocolToken(http::Request& request);

// When a JSON Web Token says that it was issued. This checks no signature, so it is only for a
// token that the API server has accepted. Nothing for a token of any other form.
std::optional<WallTime> issueTimeOf(std::string_view token);

}  // namespace postern::auth
