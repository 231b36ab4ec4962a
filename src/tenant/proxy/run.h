#pragma once

#include "tenant/proxy/config.h"

// tenant/proxy/ stands before a tenant's API server, and passes most requests on. It serves those
// that need the host itself, such as exec, logs, kubelet metrics and the allocation of a Service's
// address. routes.cc lists them, with the access review that each must pass.

namespace postern::tenant::proxy {

// Runs a tenant's proxy and syncer on a loop of their own, until SIGINT or SIGTERM.
Result<> run(const Config& config);

}  // namespace postern::tenant::proxy
