#include "cli/allocation.h"

#include <openssl/crypto.h>

#include <cstdlib>
#include <new>

#include "base/recycler.h"

#ifndef POSTERN_SANITIZED  // A sanitizer brings its own.

void* operator new(size_t size) {
  void* block = postern::recycler::allocate(size);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
void* operator new[](size_t size) { return operator new(size); }
void operator delete(void* block) noexcept { postern::recycler::release(block); }
void operator delete[](void* block) noexcept { postern::recycler::release(block); }
void operator delete(void* block, size_t size) noexcept { postern::recycler::release(block, size); }

#endif

namespace postern::cli {

void recycleOpensslMemory() {
  CRYPTO_set_mem_functions(
      [](size_t size, const char*, int) { return recycler::allocate(size); },
      [](void* block, size_t size, const char*, int) { return std::realloc(block, size); },
      [](void* block, const char*, int) { recycler::release(block); });
}

}  // namespace postern::cli
