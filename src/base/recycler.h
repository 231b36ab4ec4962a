#pragma once

#include <cstddef>

// Keeps a thread's freed blocks for its next allocations. A request makes and frees coroutine
// frames and TLS buffers that are too many and too large for glibc's own thread cache. Every block
// is one of malloc's, so free() and realloc() take it too. Sanitizers get plain malloc.
namespace postern::recycler {

// How much each thread may keep. It starts small, for the sake of an idle agent.
void keepUpTo(size_t bytes);

// Null if there is no memory.
void* allocate(size_t size);
void release(void* block);
// Faster, given the size that was allocated.
void release(void* block, size_t size);

}  // namespace postern::recycler
