#pragma once

#include <cstdint>

#include "kube/api.h"

namespace postern::ui {

struct Options {
  uint16_t port = 0;
  bool opensBrowser = true;
};

// Serves the status page on loopback, and prints its address. Ends only if it cannot start.
Task<Result<>> serve(kube::Api& server, Options options);

}  // namespace postern::ui
