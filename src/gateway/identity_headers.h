#pragma once

#include "auth/identity.h"
#include "http/message.h"

namespace postern::gateway {

// Rewrites a request's headers for the API server: drops what concerned the first hop and
// whatever claims an identity, then says who the caller is. Impersonate-* stay, since the API
// server checks them against that identity.
void forwardIdentity(http::Request& request, const auth::Caller& caller);

}  // namespace postern::gateway
