#pragma once

#include "net/stream.h"

namespace postern {

// Copies up to the end of input, then closes the sink's writing. Stops early if the sink's peer
// goes away, even while the source is silent.
Task<Result<>> pump(Source& from, Stream& to);

// Copies both ways until both have ended, each after its own bytes. Destroy both streams
// afterwards: that passes a failure on as a reset.
Task<Result<>> relay(Stream& a, Stream& b);

}  // namespace postern
