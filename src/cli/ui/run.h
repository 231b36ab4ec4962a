#pragma once

#include <cstdint>

#include "cli/ui/site.h"
#include "kube/api.h"

// cli/ui/ is `postern ui`, a status page that is built into the binary. It is served on the
// administrator's own machine and calls the server for the browser, so the browser never holds the
// cluster's credentials.

namespace postern::ui {

struct Options {
  uint16_t port = 0;
  bool opensBrowser = true;
};

// Serves the status page on loopback, and prints its address. Ends only if it cannot start.
Task<Result<>> serve(kube::Api& server, Examine examine, Options options);

}  // namespace postern::ui
