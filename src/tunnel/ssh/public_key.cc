#include "tunnel/ssh/public_key.h"

#include <fmt/format.h>

#include <new>

namespace postern::tunnel::ssh {

std::string publicText(ssh_key key) {
  char* digits = nullptr;
  if (ssh_pki_export_pubkey_base64(key, &digits) != SSH_OK) throw std::bad_alloc();
  std::string text = fmt::format("{} {}", ssh_key_type_to_char(ssh_key_type(key)), digits);
  ssh_string_free_char(digits);
  return text;
}

}  // namespace postern::tunnel::ssh
