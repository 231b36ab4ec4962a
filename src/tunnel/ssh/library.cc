#include "tunnel/ssh/library.h"

#include <dlfcn.h>

namespace postern::tunnel::ssh {
namespace {

Result<Library> openLibrary() {
  const auto missing = [] {
    return fail(Fault::Internal, "SSH needs libssh 0.10 or later: {}", ::dlerror());
  };
  void* handle = ::dlopen("libssh.so.4", RTLD_NOW);
  if (handle == nullptr) return missing();
  Library library{};
#define POSTERN_FIND(name)                                                         \
  library.name = reinterpret_cast<decltype(library.name)>(::dlsym(handle, #name)); \
  if (library.name == nullptr) return missing();
  POSTERN_LIBSSH_FUNCTIONS(POSTERN_FIND)
#undef POSTERN_FIND
  return library;
}

const Result<Library>& loadedLibrary() {
  static const Result<Library> kLibrary = openLibrary();
  return kLibrary;
}

}  // namespace

Result<> loadLibrary() {
  TRY(loadedLibrary());
  return {};
}

const Library& lib() { return *loadedLibrary(); }

std::string publicText(ssh_key key) {
  char* digits = nullptr;
  if (lib().ssh_pki_export_pubkey_base64(key, &digits) != SSH_OK) throw std::bad_alloc();
  std::string text =
      fmt::format("{} {}", lib().ssh_key_type_to_char(lib().ssh_key_type(key)), digits);
  lib().ssh_string_free_char(digits);
  return text;
}

}  // namespace postern::tunnel::ssh
