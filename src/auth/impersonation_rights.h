#pragma once

#include <vector>

#include "auth/credentials/user.h"
#include "kube/request_info.h"

// What Kubernetes asks of a caller who impersonates. Does no I/O.
namespace postern::auth {

// One way to be allowed: the caller needs all its rights, and the request then acts as its user.
struct ImpersonationMode {
  std::vector<kube::RequestInfo> rights;  // In the order that the API server asks.
  User user;                              // With the groups that this implies.
};

// By the verb `impersonate`, which holds for any request.
ImpersonationMode unconstrainedMode(const User& wanted);

// By the verbs `impersonate:MODE` and `impersonate-on:MODE:VERB`, for each mode that fits.
std::vector<ImpersonationMode> constrainedModes(const User& caller, const User& wanted,
                                                const kube::RequestInfo& request);

}  // namespace postern::auth
