#pragma once

#include <functional>

#include "net/stream.h"

namespace postern {

// Calls `onLine` with each whole line, without its end, until the input ends or either fails. A
// line longer than `longest` is Fault::TooLarge.
Task<Result<>> forEachLine(Source& source, size_t longest,
                           std::function<Result<>(std::string_view)> onLine);

}  // namespace postern
