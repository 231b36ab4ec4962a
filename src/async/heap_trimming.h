#pragma once

#include "async/task.h"

namespace postern {

// glibc keeps freed memory unless it lies at the end of a heap, so a process that runs for long
// would stay at the peak of its busiest moment. This gives such memory back, and never ends.
Task<> keepHeapTrimmed();

}  // namespace postern
