#pragma once

#include <memory>
#include <string>

#include "base/error.h"

struct ssh_key_struct;

namespace postern::tunnel::ssh {

// The key that the server logs in with. Workers may use it at once: to log in, libssh only reads
// it, and OpenSSL lets several threads sign with one key.
struct ClientKey {
  // Blocks. Makes an Ed25519 key if there is no file, and never changes one that there is.
  static Result<ClientKey> loadOrCreate(const std::string& path);

  std::shared_ptr<ssh_key_struct> key;
  std::string publicText;
};

}  // namespace postern::tunnel::ssh
