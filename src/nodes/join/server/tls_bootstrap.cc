#include "nodes/join/server/tls_bootstrap.h"

#include "base/crypto.h"
#include "base/text.h"
#include "kube/node_lookup.h"
#include "net/pki/signing_request.h"

namespace postern::join {

// The request is parsed on the caller's loop, to spare the control loop.
Task<Result<>> TlsBootstrap::vetRequest(std::string requestPem, auth::TokenId token,
                                        std::string from) {
  CO_TRY_ASSIGN(const std::string user, pki::commonNameInRequest(requestPem));
  // Kubernetes approves no other by itself.
  if (!user.starts_with(auth::kNodeUserPrefix)) co_return {};
  const std::string node = user.substr(auth::kNodeUserPrefix.size());
  if (!isDnsName(node))
    co_return fail(Fault::Invalid, "\"{}\" is not a node name", printable(node, 80));
  auto work =
      std::bind_front(&TlsBootstrap::vetName, this, node, std::move(token), std::move(from));
  co_return co_await runOn(context_.control, std::move(work));
}

Task<Result<>> TlsBootstrap::vetName(std::string node, auth::TokenId token, std::string from) {
  JoinRequest joinRequest{{.node = node}};
  joinRequest.from = from;
  joinRequest.token = token;
  // A kubelet makes a new key for each try, so an approval must be for something that lasts.
  const JoinAttempt attempt{
      joinRequest, false,
      sha256(fmt::format("TLS bootstrap\n{}\n{}\n{}", node, token.text(), from))};
  CO_TRY_ASSIGN(const store::NodeRecord found, co_await context_.records.read(node));
  if (ifStored(found) == nullptr) co_return co_await checkAgainst(found, attempt);

  // An administrator has opened the name, and this uses that up.
  CO_TRY(co_await context_.records.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    if (record.version == 0) co_return fail(Fault::Unavailable, "node {} was just deleted", node);
    CO_TRY(co_await checkAgainst(record, attempt));
    if (record.certifiedAfter == WallTime()) {
      record.vacate();
      co_return {};
    }
    // The record must go on refusing the certificates of the machine that was replaced.
    record.reservedKey.clear();
    record.needsApproval = true;
    record.joinTokens = {token.text()};
    record.isQuarantined |= quarantine_.takesNewcomerTo(record);
    co_return {};
  }));
  co_await room_.dismiss(node, attempt.requestKey);
  co_return co_await quarantine_.restoreTaint(node);
}

Task<Result<>> TlsBootstrap::checkAgainst(const store::NodeRecord& record,
                                          const JoinAttempt& attempt) {
  const std::string& node = record.name;
  if (record.state == store::NodeState::Revoked) co_return fail(revokedError(node));
  CO_TRY(checkNotRejected(record, attempt.requestKey));
  bool isTaken = !isUnclaimed(record);
  if (ifStored(record) == nullptr) {
    CO_TRY_ASSIGN(isTaken, co_await kube::nodeExists(context_.api, node));
    // Not vetNewName(): a control-plane machine's kubelet may well have a server's name.
    if (!isTaken) CO_TRY(context_.table.vetNameAgainstNodes(node));
  }
  if (!isTaken) co_return co_await gate_.checkApproval(record, attempt, /*isItsKubelet=*/false);
  if (context_.admission != Admission::Auto && !isUnclaimed(record)) {
    co_return fail(co_await gate_.sendToWait(attempt, "replace",
                                             "another machine holds the name, and would lose it"));
  }
  co_return fail(Fault::Forbidden,
                 "the cluster already has a node named {0}, and a token cannot claim it. If this "
                 "machine replaces that one, run `postern node replace {0}` on the server",
                 node);
}

}  // namespace postern::join
