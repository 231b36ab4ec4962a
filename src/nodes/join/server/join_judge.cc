#include "nodes/join/server/join_judge.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "kube/node_lookup.h"

namespace postern::join {
namespace {

bool listsFor(const store::NodeRecord& record, std::string_view purpose,
              std::string_view fingerprint) {
  return std::ranges::any_of(record.keys, [&](const store::NodeRecord::Key& key) {
    return key.purpose == purpose && key.fingerprint == fingerprint;
  });
}

Error notRecognised() {
  return {Fault::Forbidden, "no node has that name, key and password; it must join with a token"};
}

Error nameTaken(const std::string& node) {
  return {Fault::Forbidden,
          fmt::format("the name {0} is taken: another machine joined under it first, with another "
                      "node password. Choose another --node-name or, if this machine replaces that "
                      "one, run `postern node replace {0}` on the server",
                      node)};
}

}  // namespace

Task<Result<bool>> JoinJudge::isLocalNode(const JoinRequest& joinRequest) {
  const std::string& node = joinRequest.node;
  if (node.empty() || node != context_.table.policy().localNode || joinRequest.password.empty())
    co_return false;
  co_return co_await context_.passwords.verifyLocally(joinRequest.password);
}

// Anyone may ask, so one refusal serves every cause, and only the key's owner gets a password
// tried.
Task<Result<>> JoinJudge::recognise(const JoinRequest& joinRequest) {
  const store::SharedRecord record = context_.records.find(joinRequest.node);
  if (!record || record->passwordHash.empty()) co_return fail(notRecognised());
  auto read = [request = joinRequest.signingRequest]() -> Result<std::string> {
    const auto key = pki::Key::fromSigningRequest(request);
    return key ? key->fingerprint() : "";
  };
  CO_TRY_ASSIGN(const std::string fingerprint,
                co_await recoveries_.run(joinRequest.asker(), recognising_.run(std::move(read))));
  if (!listsFor(*record, joinRequest.purpose, fingerprint)) co_return fail(notRecognised());
  CO_TRY_ASSIGN(const bool matches,
                co_await context_.passwords.verify(joinRequest.password, record->passwordHash,
                                                   joinRequest.asker()));
  if (matches) co_return {};
  log::warning("someone has a key of node {}, but not its password", record->name);
  co_return fail(notRecognised());
}

Task<Result<>> JoinJudge::vet(const JoinRequest& joinRequest, bool isLocal, bool isReady) {
  const std::string& node = joinRequest.node;
  const Result<> named = context_.table.policy().vetNodeName(node);
  if (!isLocal || !isDnsName(node)) CO_TRY(named);
  CO_TRY(rules_.vetAddresses(node, joinRequest.addresses, isLocal));
  if (!joinRequest.bootstrapToken.empty()) {
    CO_TRY(context_.tokens.vetUse(joinRequest.bootstrapToken, node));
  }
  if (!needsNode(joinRequest) || context_.api == nullptr || !isReady) co_return {};
  CO_TRY_ASSIGN(const bool registered, co_await kube::nodeExists(context_.api, node));
  if (registered) co_return {};
  co_return fail(Fault::Unauthenticated,
                 "unable to verify node identity: the cluster has no Node named {}", node);
}

// k3s's rule, for its kubelets' certificates; and no certificate alone may claim a name.
bool JoinJudge::needsNode(const JoinRequest& joinRequest) const {
  if (!joinRequest.isNodeIdentity) return false;
  const bool isKubelets =
      joinRequest.purpose == kKubeletServing || joinRequest.purpose == kKubeletClient;
  if (isKubelets && !joinRequest.isRenewal) return true;
  const store::SharedRecord record = context_.records.find(joinRequest.node);
  return !joinRequest.password.empty() && (!record || record->keys.empty());
}

Task<Result<Entitlement>> JoinJudge::entitlementOf(const store::NodeRecord& record,
                                                   const JoinAttempt& attempt) {
  const JoinRequest& joinRequest = attempt.joinRequest;
  const std::string& node = joinRequest.node;
  if (record.state == store::NodeState::Revoked) co_return fail(revokedError(node));
  if (joinRequest.isRecovery &&
      !listsFor(record, joinRequest.purpose, attempt.certified.fingerprint)) {
    co_return fail(notRecognised());
  }
  const bool isItsKubelet = joinRequest.kubelet && judge(*joinRequest.kubelet, ifStored(record));
  if (joinRequest.password.empty()) {
    if (isItsKubelet && !isUnclaimed(record)) co_return Entitlement::Holder;
    co_return fail(Fault::Forbidden, "node {} has not joined, so it must send its password", node);
  }

  bool isFree = isUnclaimed(record) || isItsKubelet;
  if (!record.passwordHash.empty()) {
    CO_TRY_ASSIGN(const bool matches,
                  co_await context_.passwords.verify(joinRequest.password, record.passwordHash,
                                                     joinRequest.asker()));
    if (matches) co_return Entitlement::Holder;
    CO_TRY_ASSIGN(isFree, co_await rules_.isAbandoned(record));
  }
  if (joinRequest.isRecovery) co_return fail(notRecognised());
  if (!attempt.isLocal) CO_TRY(checkNotRejected(record, attempt.requestKey));
  if (!isFree && context_.admission == Admission::Auto) co_return fail(nameTaken(node));
  CO_TRY(co_await checkNotRetired(record, joinRequest));
  if (!isFree) {
    co_return fail(co_await gate_.sendToWait(
        attempt, "replace",
        "another machine holds the name, by another node password, and would lose it"));
  }
  const bool isNewName = ifStored(record) == nullptr || !record.passwordHash.empty();
  if (isNewName && !attempt.isLocal) CO_TRY(co_await rules_.checkNameIsFree(node, isItsKubelet));
  CO_TRY(co_await gate_.checkApproval(record, attempt, isItsKubelet));
  co_return attempt.isLocal || isItsKubelet ? Entitlement::Member : Entitlement::Newcomer;
}

Task<Result<>> JoinJudge::checkNotRetired(const store::NodeRecord& record,
                                          const JoinRequest& joinRequest) {
  Result<bool> retired = false;
  if (!record.retiredPasswordHash.empty()) {
    retired = co_await context_.passwords.verify(joinRequest.password, record.retiredPasswordHash,
                                                 joinRequest.asker());
  }
  if (!retired && retired.error().fault == Fault::Busy) co_return fail(retired.error());
  if (retired.value_or(false)) {
    co_return fail(Fault::Forbidden,
                   "an administrator has ended this machine's password for node {}; to join as a "
                   "new machine, empty the agent's data directory",
                   record.name);
  }
  co_return {};
}

Task<Result<>> JoinJudge::rehearse(JoinRequest joinRequest, std::string keyFingerprint) {
  FairShare::Holder asker = joinRequest.asker();
  return slots_.run(std::move(asker),
                    std::bind_front(&JoinJudge::rehearseInSlot, this, std::move(joinRequest),
                                    std::move(keyFingerprint)));
}

Task<Result<>> JoinJudge::rehearseInSlot(JoinRequest joinRequest, std::string keyFingerprint) {
  const std::string& node = joinRequest.node;
  joinRequest.isRehearsal = true;
  joinRequest.isRenewal = joinRequest.isNodeIdentity;
  CO_TRY_ASSIGN(const bool isLocal, co_await isLocalNode(joinRequest));
  if (!joinRequest.isRenewal && !isLocal)
    context_.table.dropAddressesOfOthers(node, joinRequest.addresses);
  CO_TRY(co_await vet(joinRequest, isLocal, /*isReady=*/true));
  CO_TRY_ASSIGN(const store::NodeRecord record, co_await context_.records.read(node));
  if (joinRequest.password.empty()) co_return co_await rehearseAdoption(joinRequest, record);

  if (!joinRequest.bootstrapToken.empty()) {
    CO_TRY(co_await context_.tokens.vetUser(joinRequest.bootstrapToken, joinRequest.password));
  }
  const JoinAttempt attempt{joinRequest, isLocal, std::move(keyFingerprint)};
  CO_TRY(co_await entitlementOf(record, attempt));
  co_return {};
}

// The certificate has been judged against the record on its way in.
Task<Result<>> JoinJudge::rehearseAdoption(const JoinRequest& joinRequest,
                                           const store::NodeRecord& record) {
  if (!joinRequest.kubelet) co_return fail(Fault::Invalid, "node password not set");
  if (!record.reservedKey.empty() && record.reservedKey != joinRequest.kubelet->keyFingerprint) {
    co_return fail(reservedError(record));
  }
  if (record.version == 0) CO_TRY(rules_.checkRoomForNode(record.name));
  if (!record.keys.empty() || context_.api == nullptr) co_return {};
  CO_TRY_ASSIGN(const bool registered, co_await kube::nodeExists(context_.api, joinRequest.node));
  if (registered) co_return {};
  co_return fail(Fault::Unavailable, "the cluster has no Node named {} yet", joinRequest.node);
}

}  // namespace postern::join
