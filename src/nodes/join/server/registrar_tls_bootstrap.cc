// Kubernetes' TLS bootstrap, in which the cluster signs a kubelet's certificate for whoever has a
// bootstrap token. Such a request gets a name on the same terms as a join.
#include "base/crypto.h"
#include "base/text.h"
#include "net/pki/signing_request.h"
#include "nodes/join/server/quarantine.h"
#include "nodes/join/server/registrar.h"

namespace postern::join {

Task<Result<>> Registrar::vetTlsBootstrap(std::string requestPem, auth::TokenId token,
                                          std::string from) {
  CO_TRY_ASSIGN(const std::string user, pki::commonNameInRequest(requestPem));
  // Kubernetes approves no other by itself.
  if (!user.starts_with(auth::kNodeUserPrefix)) co_return {};
  const std::string node = user.substr(auth::kNodeUserPrefix.size());
  if (!isDnsName(node))
    co_return fail(Fault::Invalid, "\"{}\" is not a node name", printable(node, 80));

  JoinRequest joinRequest{{.node = node}};
  joinRequest.from = from;
  joinRequest.token = token;
  // A kubelet makes a new key for each try, so an approval must be for something that lasts.
  const Entry entry{joinRequest, false,
                    sha256(fmt::format("TLS bootstrap\n{}\n{}\n{}", node, token.text(), from))};
  CO_TRY_ASSIGN(const store::NodeRecord found, co_await parts_.records.read(node));
  if (ifStored(found) == nullptr) co_return co_await judgeTlsBootstrap(found, entry);

  // An administrator has opened the name, and this uses that up.
  CO_TRY(co_await parts_.records.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    if (record.version == 0) co_return fail(Fault::Unavailable, "node {} was just deleted", node);
    CO_TRY(co_await judgeTlsBootstrap(record, entry));
    if (record.certifiedAfter == WallTime()) {
      record.vacate();
      co_return {};
    }
    // The record must go on refusing the certificates of the machine that was replaced.
    record.reservedKey.clear();
    record.needsApproval = true;
    record.joinTokens = {token.text()};
    record.isQuarantined |= startsInQuarantine(record);
    co_return {};
  }));
  co_await parts_.room.dismiss(node, entry.requestKey);
  co_return co_await quarantine::restoreTaint(*this, node);
}

Task<Result<>> Registrar::judgeTlsBootstrap(const store::NodeRecord& record, const Entry& entry) {
  const std::string& node = record.name;
  if (record.state == store::NodeState::Revoked) co_return fail(revokedError(node));
  CO_TRY(checkNotRejected(record, entry.requestKey));
  bool isTaken = !isUnclaimed(record);
  if (ifStored(record) == nullptr) {
    CO_TRY_ASSIGN(isTaken, co_await nodeExists(node));
    // Not vetNewName(): a control-plane machine's kubelet may well have a server's name.
    if (!isTaken) CO_TRY(parts_.table.vetNameAgainstNodes(node));
  }
  if (!isTaken) co_return co_await checkApproval(record, entry, /*isItsKubelet=*/false);
  if (parts_.admission != Admission::Auto && !isUnclaimed(record)) {
    co_return fail(
        co_await sendToWait(entry, "replace", "another machine holds the name, and would lose it"));
  }
  co_return fail(Fault::Forbidden,
                 "the cluster already has a node named {0}, and a token cannot claim it. If this "
                 "machine replaces that one, run `postern node replace {0}` on the server",
                 node);
}

}  // namespace postern::join
