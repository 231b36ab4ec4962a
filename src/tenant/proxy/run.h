#pragma once

#include "tenant/proxy/config.h"

namespace postern::tenant::proxy {

// Runs a tenant's proxy and syncer on a loop of their own, until SIGINT or SIGTERM.
Result<> run(const Config& config);

}  // namespace postern::tenant::proxy
