#pragma once

#include "auth/credentials/identity.h"

namespace postern::auth {

// Whose client certificates count, and as what.
struct ClientTrust {
  // Reads `peer.chain`, and fills in what it proves.
  void identify(Peer& peer) const;

  pki::Trust users;
  std::optional<pki::Trust> frontProxies;
  std::vector<std::string> frontProxyNames;  // "*" is any.
  std::optional<pki::Trust> servers;
  std::vector<std::string> signerKeyIds;  // Of the CAs that certify nodes, and are still trusted.
  uint64_t version = 0;
};

}  // namespace postern::auth
