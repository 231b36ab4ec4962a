#include "auth/authenticators/authenticators.h"

namespace postern::auth::authenticators {
namespace {

bool showsCertificate(const Attempt& attempt) { return attempt.peer().presented.has_value(); }

Task<Result<Outcome>> checkShownCertificate(Attempt& attempt) {
  Result<> valid = co_await checkCertificate(attempt.options, attempt.peer());
  if (!valid) {
    // A node that joins again has a stale certificate, and must hear what is wrong with its token.
    if (attempt.complaint) attempt.complaint = std::move(valid);
    co_return Outcome::Passed;
  }
  acceptCertificate(attempt);
  if (attempt.access == Access::KonnectivityAgent) promoteIfListedAgent(attempt);
  co_return Outcome::Accepted;
}

}  // namespace

const Method kClientCertificate{showsCertificate, checkShownCertificate};

Task<Result<>> checkCertificate(const Authenticator::Options& options, const Peer& peer) {
  if (!peer.presented) co_return fail(Fault::Unauthenticated, "no client certificate was sent");
  if (!*peer.presented) co_return fail(peer.presented->error());
  const ClientCertificate& certificate = **peer.presented;
  if (certificate.owner().empty() && certificate.issuedUnder.empty())
    co_return checkExpiry(certificate.notAfter);
  co_return co_await options.vouch.forCertificate(certificate);
}

void acceptCertificate(Attempt& attempt) {
  SharedUser& user = attempt.peer().certificateUser;
  if (!user) user = std::make_shared<User>(attempt.peer().certificate()->toUser());
  attempt.accept(Caller::Proof::Certificate, user);
}

}  // namespace postern::auth::authenticators
