#include "auth/client_trust.h"

#include <algorithm>

namespace postern::auth {

void ClientTrust::identify(Peer& peer) const {
  peer.trustVersion = version;
  if (peer.chain.empty()) return;
  peer.presented = ClientCertificate::verify(peer.chain, users);
  if (servers && peer.certificate() == nullptr &&
      peer.chain.front().subject().commonName == kServerUser &&
      servers->verify(peer.chain, pki::Usage::Client)) {
    peer.serverUntil = peer.chain.front().notAfter();
    return;
  }
  if (!frontProxies || !frontProxies->verify(peer.chain, pki::Usage::Client)) return;
  const std::string name = peer.chain.front().subject().commonName;
  // Where one CA signs for both, "any" must not make every user a front proxy.
  const auto allows = [&](const std::string& allowed) {
    return allowed == "*" ? peer.certificate() == nullptr : allowed == name;
  };
  if (std::ranges::any_of(frontProxyNames, allows)) {
    peer.frontProxyUntil = peer.chain.front().notAfter();
  }
}

}  // namespace postern::auth
