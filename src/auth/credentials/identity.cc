#include "auth/credentials/identity.h"

#include <algorithm>

#include "base/crypto.h"
#include "base/encoding.h"
#include "base/text.h"
#include "net/http/message.h"

namespace postern::auth {

Result<ClientCertificate> ClientCertificate::verify(const pki::Chain& chain,
                                                    const pki::Trust& trust) {
  const auto verdict = trust.judge(chain, pki::Usage::Client);
  if (verdict) return read(chain.front(), *verdict);
  return verdict.error().as(Fault::Unauthenticated).within("the client certificate is refused");
}

Result<ClientCertificate> ClientCertificate::read(const pki::Certificate& leaf,
                                                  const pki::Verdict& verdict) {
  pki::Subject subject = leaf.subject();
  const auto uids = leaf.attribute("1.3.6.1.4.1.57683.2");
  ClientCertificate certificate{.user = std::move(subject.commonName),
                                .groups = std::move(subject.organizations),
                                .uid = uids.empty() ? "" : uids.front(),
                                .fingerprint = sha256(leaf.der()),
                                .keyFingerprint = leaf.keyFingerprint(),
                                .issuerKeyId = leaf.issuerKeyId(),
                                .notBefore = leaf.notBefore(),
                                .notAfter = leaf.notAfter(),
                                .verdict = verdict};
  for (const std::string& uri : subject.uris) {
    if (uri.starts_with(kIssuedToPrefix)) certificate.issuedTo = uri.substr(kIssuedToPrefix.size());
    if (uri.starts_with(kIssuedUnderPrefix)) {
      certificate.issuedUnder = uri.substr(kIssuedUnderPrefix.size());
    }
  }
  // These travel on in headers, where a stray byte would name someone else.
  if (!certificate.toUser().fitsInHeaders()) {
    return fail(Fault::Unauthenticated,
                "the client certificate is refused: its subject has no user, or has a control "
                "character or an outer space");
  }
  return certificate;
}

User ClientCertificate::toUser() const {
  User result{user, uid, groups};
  result.extra["authentication.kubernetes.io/credential-id"] = {"X509SHA256=" + fingerprint};
  result.markAuthenticated();
  return result;
}

bool ClientCertificate::inGroup(std::string_view group) const {
  return std::ranges::find(groups, group) != groups.end();
}

std::string_view ClientCertificate::kubeletOf() const {
  if (!user.starts_with(kNodeUserPrefix) || !inGroup(kNodesGroup)) return {};
  return std::string_view(user).substr(kNodeUserPrefix.size());
}

std::string Caller::describe() const {
  if (isKubernetesUser()) return fmt::format("user \"{}\"", printable(user->name));
  if (proof == Proof::ServerToken) return "the server token";
  return proof == Proof::JoinToken ? "a join token" : "a caller with no credentials";
}

std::string_view Caller::bootstrapTokenId() const {
  if (proof != Proof::JoinToken || !user->name.starts_with(kBootstrapUserPrefix)) return {};
  return std::string_view(user->name).substr(kBootstrapUserPrefix.size());
}

std::string digestOfToken(std::string_view password) {
  return toHex(hmacBytes("SHA256", password, kIssuedUnderPrefix)).substr(0, 32);
}

Result<> checkExpiry(WallTime end) {
  if (wallNow() <= end) return {};
  return fail(Fault::Unauthenticated, "the client certificate expired at {}", formatTime(end));
}

}  // namespace postern::auth
