#pragma once

#include "auth/call.h"
#include "gateway/settings.h"

namespace postern::gateway {

// Readies a request for the next hop: drops what concerned the first one and whatever claims an
// identity, and adds the peer to X-Forwarded-For.
void dropCredentials(http::Request& request, const auth::Peer& peer);

// Says who the caller is. It must come after dropCredentials(), or a client could have these
// headers removed by naming them in Connection.
void addIdentity(http::Headers& headers, const auth::Call& call, Forwarding mode);

// For a caller whose token's user no header can carry, as with a space at the end of a group: drops
// credentials as above, but keeps that token, so that the API server finds the same user itself.
Result<> keepCallersToken(http::Request& request, const auth::Call& call);

}  // namespace postern::gateway
