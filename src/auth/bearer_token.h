#pragma once

#include "auth/call.h"

namespace postern::auth {

// From the Authorization header, as the API server reads it. Empty if there is none.
std::string_view bearerToken(Call& call);

// Takes the token out of a WebSocket's subprotocols, where browsers must put it. None stays there,
// whatever the outcome. Empty if there is none.
Result<std::string> takeSubprotocolToken(http::Request& request);

}  // namespace postern::auth
