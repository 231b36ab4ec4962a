#pragma once

#include "auth/credentials/token_id.h"
#include "gateway/forwarder.h"

// The cluster signs a kubelet's certificate for any member of system:bootstrappers who asks. So the
// asking is a join, and must be vetted as one.
namespace postern::gateway {

// From any loop. `from` is the caller's address.
using VetTlsBootstrap =
    std::function<Task<Result<>>(std::string requestPem, auth::TokenId token, std::string from)>;

// Whether the call could create a CertificateSigningRequest, as such a member.
bool isTlsBootstrap(const auth::Call& call);

// Forwards it, if the join is allowed.
Task<Result<http::Response>> forwardTlsBootstrap(auth::Call& call, const Forwarder& forwarder,
                                                 const VetTlsBootstrap& vet);

}  // namespace postern::gateway
