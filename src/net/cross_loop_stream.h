#pragma once

#include <memory>

#include "net/stream.h"

namespace postern {

// Makes a stream of the current loop usable from any one other. Each way has a queue of less than
// two batches, so both loops work at once. A write ends when it is queued and there is room for
// more; closeWrite() ends only once the stream itself has taken all and is closed.
std::unique_ptr<Stream> shareAcrossLoops(std::unique_ptr<Stream> stream);

}  // namespace postern
