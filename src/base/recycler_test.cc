#include "base/recycler.h"

#include <malloc.h>

#include "base/testing.h"

namespace postern::recycler {
namespace {

TEST(Recycler, EveryBlockIsLargeEnoughWhereverItCameFrom) {
  for (size_t size = 1; size < 20'000; ++size) {
    release(std::malloc(size));
    for (const size_t wanted : {size, size + 16, size + 511}) {
      void* block = allocate(wanted);
      EXPECT_GE(::malloc_usable_size(block), wanted);
      size % 2 == 0 ? release(block) : release(block, wanted);
    }
  }
  release(nullptr);
}

}  // namespace
}  // namespace postern::recycler
