#include "async/heap_trimming.h"

#include <malloc.h>

#include <tuple>

#include "async/helper_pool.h"
#include "async/loop.h"
#include "base/error.h"
#include "base/time.h"

namespace postern {

// A trim locks one thread's arena at a time, so no loop waits for the whole of it. To ask first
// whether much is free would cost more than the trim, since mallinfo2 visits every small hole too.
Task<> keepHeapTrimmed() {
  constexpr Duration kBetweenTrims = 10s;
  const auto trim = []() -> Result<> {
    ::malloc_trim(0);
    return {};
  };
  HelperPool helper("trims of the heap", 1, 1);
  for (;;) {
    co_await sleepFor(kBetweenTrims);
    std::ignore = co_await helper.run(trim);
  }
}

}  // namespace postern
