#pragma once

#include "base/address.h"
#include "kube/api.h"

namespace postern::gateway {

// Keeps the `kubernetes` Service pointing at this address, for ever, so that pods reach the API
// through Postern. The API server's own reconciler must be off.
Task<> publishServiceEndpoint(kube::Api& api, HostPort address);

}  // namespace postern::gateway
