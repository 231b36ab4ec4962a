#pragma once

#include <memory>

#include "net/stream.h"

namespace postern {

// Makes a stream of the current loop usable from any one other. Each call crosses over and back,
// so nothing queues between the two. Cancel a read only to close the stream: its bytes are lost.
std::unique_ptr<Stream> shareAcrossLoops(std::unique_ptr<Stream> stream);

}  // namespace postern
