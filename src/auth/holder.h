#pragma once

#include <cstddef>
#include <string>

#include "async/fair_share.h"
#include "auth/credentials/identity.h"

// Whose share of a pool a caller uses.
namespace postern::auth {

// Slots that go uncounted, and so are the last to be displaced. A node has a tunnel, a kubelet and
// a kube-proxy, and each may be reconnecting.
constexpr ptrdiff_t kReservedForNode = 8;
constexpr ptrdiff_t kReservedForControlPlane = 64;  // Administrators, servers and front proxies.

// By its certificate, or else by its address.
FairShare::Holder holderOf(const Peer& peer);
// By its credential, or else by its address.
FairShare::Holder holderOf(const Caller& caller);

// Its address, or the /64 of an IPv6 one.
std::string originOf(const Peer& peer);

// For a connection that has now shown who it is: it leaves the pre-auth limiter, if the holder's
// share of connections has room. If not it is still served, but the limiter may drop it.
void claimConnection(const Peer& peer, const FairShare::Holder& holder);

}  // namespace postern::auth
