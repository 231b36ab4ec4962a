#pragma once

#include <functional>
#include <vector>

#include "auth/router.h"
#include "base/descriptor.h"

namespace postern::metrics_api {

// Takes one end of a socket pair, on any thread.
using Accept = std::function<void(Descriptor)>;

// Has the CONNECT route among these answer an API server's dial of the registered endpoint, which
// then goes to `accept`. If that is empty, the dial is told that the metrics API is off.
void addEndpoint(std::vector<auth::Route>& routes, const Accept& accept);

}  // namespace postern::metrics_api
