#include "base/recycler.h"

#include <malloc.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>

namespace postern::recycler {
namespace {

// Small sizes are rounded as malloc rounds them, so they waste nothing more.
constexpr size_t kSmallStep = 16;
constexpr size_t kSmallShelves = 128;
constexpr size_t kLargeStep = 64;
constexpr size_t kLargeShelves = 256;  // Up to a TLS record's buffer.
constexpr size_t kMallocSlack = 8;
constinit std::atomic<size_t> mostKept = size_t{64} * 1024;

constexpr size_t sizeOnShelf(size_t shelf) {
  const size_t small = shelf < kSmallShelves ? shelf : kSmallShelves;
  return small * kSmallStep + (shelf - small) * kLargeStep + kMallocSlack;
}

// The first whose blocks are large enough.
constexpr size_t shelfFor(size_t size) {
  constexpr size_t kFirstLarge = sizeOnShelf(kSmallShelves);
  if (size <= kFirstLarge) return (size + kSmallStep - 1 - kMallocSlack) / kSmallStep;
  return kSmallShelves + (size - kFirstLarge + kLargeStep - 1) / kLargeStep;
}

#ifdef POSTERN_SANITIZED
constexpr size_t kLargestKept = 0;
#else
constexpr size_t kLargestKept = sizeOnShelf(kSmallShelves + kLargeShelves);
#endif

// Has no destructor, so it works at any point of a thread's life. Threads are few and last long.
struct Shelves {
  size_t bytes = 0;
  std::array<void*, kSmallShelves + kLargeShelves + 1> first{};  // A block starts with the next.
};
constinit thread_local Shelves shelves;

void shelve(void* block, size_t shelf) {
  shelves.bytes += sizeOnShelf(shelf);
  *static_cast<void**>(block) = shelves.first[shelf];
  shelves.first[shelf] = block;
}

void* unshelve(size_t shelf) {
  void* block = shelves.first[shelf];
  shelves.first[shelf] = *static_cast<void**>(block);
  shelves.bytes -= sizeOnShelf(shelf);
  return block;
}

// Starts afresh, so that the sizes of a past burst do not keep out those in use now.
[[gnu::noinline]] void emptyShelves() {
  for (size_t shelf = 0; shelf < shelves.first.size(); ++shelf) {
    while (shelves.first[shelf] != nullptr) std::free(unshelve(shelf));
  }
}

}  // namespace

void keepUpTo(size_t bytes) { mostKept = bytes; }

void* allocate(size_t size) {
  if (size >= kLargestKept) return std::malloc(size);
  const size_t shelf = shelfFor(size);
  return shelves.first[shelf] != nullptr ? unshelve(shelf) : std::malloc(sizeOnShelf(shelf));
}

void release(void* block, size_t size) {
  if (block == nullptr || size >= kLargestKept) {
    std::free(block);
    return;
  }
  if (shelves.bytes > mostKept.load(std::memory_order_relaxed)) emptyShelves();
  shelve(block, shelfFor(size));
}

void release(void* block) {
  const size_t size = ::malloc_usable_size(block);
  const bool kept = size >= kMallocSlack && size < kLargestKept;
  // It may have come from realloc, in any size: the last shelf that it is large enough for.
  release(block, kept ? sizeOnShelf(shelfFor(size + 1) - 1) : SIZE_MAX);
}

}  // namespace postern::recycler
