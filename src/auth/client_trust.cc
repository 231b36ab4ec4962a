#include "auth/client_trust.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include "base/text.h"

namespace postern::auth {

namespace {

// Consumes a number and its space.
template <typename Number>
Number takeNumber(std::string_view& note) {
  const std::string_view word = note.substr(0, note.find(' '));
  note.remove_prefix(std::min(note.size(), word.size() + 1));
  return parseNumber<Number>(word).value_or(0);
}

}  // namespace

std::string ClientTrust::ticketNoteFor(const Peer& peer) {
  const pki::Verdict& verdict = peer.certificate()->verdict;
  return fmt::format("{} {} {} {}", verdict.anchors, verdict.from.time_since_epoch().count(),
                     verdict.until.time_since_epoch().count(), peer.chain.der());
}

void ClientTrust::identifyResumed(Peer& peer, std::string_view note) const {
  const pki::Verdict verdict{.anchors = takeNumber<uint64_t>(note),
                             .from = WallTime(std::chrono::seconds(takeNumber<int64_t>(note))),
                             .until = WallTime(std::chrono::seconds(takeNumber<int64_t>(note)))};
  pki::PackedChain chain{std::string(note)};
  const auto leaf = chain.leafWithoutKey();
  if (!leaf || !users.upholds(verdict)) {
    identify(peer, chain);
    return;
  }
  peer.trustVersion = version;
  peer.chain = std::move(chain);
  peer.presented = ClientCertificate::read(*leaf, verdict);
}

void ClientTrust::identify(Peer& peer, const pki::PackedChain& chain) const {
  const auto parsed = chain.unpack();
  identify(peer, parsed.value_or(pki::Chain()));
  if (!parsed) peer.presented = fail(parsed.error().as(Fault::Unauthenticated));
}

void ClientTrust::identify(Peer& peer, const pki::Chain& chain) const {
  peer.trustVersion = version;
  peer.chain = pki::PackedChain(chain);
  if (chain.empty()) return;
  peer.presented = ClientCertificate::verify(chain, users);
  if (servers && peer.certificate() == nullptr &&
      chain.front().subject().commonName == kServerUser &&
      servers->verify(chain, pki::Usage::Client)) {
    peer.serverUntil = chain.front().notAfter();
    return;
  }
  if (!frontProxies || !frontProxies->verify(chain, pki::Usage::Client)) return;
  const std::string name = chain.front().subject().commonName;
  // Where one CA signs for both, "any" must not make every user a front proxy.
  const auto allows = [&](const std::string& allowed) {
    return allowed == "*" ? peer.certificate() == nullptr : allowed == name;
  };
  if (std::ranges::any_of(frontProxyNames, allows)) {
    peer.frontProxyUntil = chain.front().notAfter();
  }
}

}  // namespace postern::auth
