#include "nodes/join/server/issuer.h"

#include "auth/credentials/identity.h"
#include "nodes/join/server/rules.h"

namespace postern::join {
namespace {

pki::Subject subjectFor(const Issuer::Order& order, const Issuer& issuer) {
  const std::string& node = order.node;
  // Not localhost or 127.0.0.1, as k3s adds: those are names of the server too.
  if (order.purpose == kKubeletServing) {
    return {.commonName = node, .dnsNames = {node}, .addresses = order.addresses};
  }
  pki::Subject subject{
      .uris = {node.empty() ? issuer.agentTokenUri : std::string(auth::kIssuedToPrefix) + node}};
  if (order.purpose == kKubeletClient) {
    subject.commonName = std::string(auth::kNodeUserPrefix) + node;
    subject.organizations.emplace_back(auth::kNodesGroup);
  } else if (order.purpose == kKubeProxyClient) {
    subject.commonName = "system:kube-proxy";
  } else {
    subject.commonName = "system:" + issuer.program + "-controller";
  }
  return subject;
}

}  // namespace

Result<Issuer::Issued> Issuer::issue(const Order& order) const {
  const bool fresh = order.signingRequest.empty();
  TRY_ASSIGN(const pki::Key key,
             fresh ? pki::Key::generate() : pki::Key::fromSigningRequest(order.signingRequest));
  const bool serving = order.purpose == kKubeletServing;
  const pki::Authority& ca = serving ? serverCa : clientCa;
  const pki::Usage usage = serving ? pki::Usage::Server : pki::Usage::Client;
  const pki::Certificate leaf = ca.issue(subjectFor(order, *this), usage, key, lifetime).front();
  // Bridges first: OpenSSL takes the first issuer that fits, and stops at a self-signed one.
  return Issued{
      leaf.pem() + pki::toPem(ca.bridges()) + pki::toPem(ca.bundle()) +
          (fresh ? key.privatePem() : ""),
      {std::string(order.purpose), leaf.keyFingerprint(), leaf.notAfter(), leaf.issuerKeyId()}};
}

}  // namespace postern::join
