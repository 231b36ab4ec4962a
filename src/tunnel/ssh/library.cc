#include "tunnel/ssh/library.h"

namespace postern::tunnel::ssh {
namespace {

Result<Library> openLibrary() {
  TRY_ASSIGN(const SharedLibrary library, SharedLibrary::open("libssh.so.4"));
  Library functions{};
  POSTERN_LIBSSH_FUNCTIONS(POSTERN_FIND_FUNCTION)
  return functions;
}

const Result<Library>& loadedLibrary() {
  static const Result<Library> kLibrary = openLibrary();
  return kLibrary;
}

}  // namespace

Result<> loadLibrary() {
  if (loadedLibrary()) return {};
  return loadedLibrary().error().within("SSH needs libssh 0.10 or later");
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
