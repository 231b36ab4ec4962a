#pragma once

#include <string>
#include <string_view>

#include "auth/credentials/identity.h"

namespace postern::auth {

// Whose client certificates count, and as what.
struct ClientTrust {
  // Gives the peer this chain, and fills in what it proves.
  void identify(Peer& peer, const pki::Chain& chain) const;
  void identify(Peer& peer, const pki::PackedChain& chain) const;
  // The same, from the note in the peer's TLS ticket. It checks signatures again only if the CAs
  // have changed or a date has passed.
  void identifyResumed(Peer& peer, std::string_view note) const;
  // For a peer that has a certificate().
  static std::string ticketNoteFor(const Peer& peer);

  pki::Trust users;
  std::optional<pki::Trust> frontProxies;
  std::vector<std::string> frontProxyNames;  // "*" is any.
  std::optional<pki::Trust> servers;
  std::vector<std::string> signerKeyIds;  // Of the CAs that certify nodes, and are still trusted.
  uint64_t version = 0;
};

}  // namespace postern::auth
