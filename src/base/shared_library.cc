#include "base/shared_library.h"

#include <dlfcn.h>

namespace postern {

Result<SharedLibrary> SharedLibrary::open(const char* file) {
  if (void* handle = ::dlopen(file, RTLD_NOW)) return SharedLibrary(handle);
  return fail(Fault::Internal, "{}", ::dlerror());
}

Result<void*> SharedLibrary::addressOf(const char* name) const {
  if (void* address = ::dlsym(handle_, name)) return address;
  return fail(Fault::Internal, "{}", ::dlerror());
}

}  // namespace postern
