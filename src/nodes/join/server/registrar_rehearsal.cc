// What the registrar would say to a machine, for `postern agent --check`. Nothing is signed,
// stored, spent or put in the waiting room.
#include "nodes/join/server/registrar.h"

namespace postern::join {

Task<Result<>> Registrar::rehearseInSlot(JoinRequest joinRequest, std::string keyFingerprint) {
  const std::string& node = joinRequest.node;
  joinRequest.isRehearsal = true;
  joinRequest.isRenewal = joinRequest.isNodeIdentity;
  bool isLocal = false;
  if (node == parts_.table.policy().localNode && !joinRequest.password.empty()) {
    CO_TRY_ASSIGN(isLocal, co_await parts_.passwords.verifyLocally(joinRequest.password));
  }
  if (!joinRequest.isRenewal && !isLocal)
    parts_.table.dropAddressesOfOthers(node, joinRequest.addresses);
  CO_TRY(co_await vet(joinRequest, isLocal, /*isReady=*/true));
  CO_TRY_ASSIGN(const store::NodeRecord record, co_await parts_.records.read(node));
  if (joinRequest.password.empty()) co_return co_await rehearseAdoption(joinRequest, record);

  if (!joinRequest.bootstrapToken.empty()) {
    CO_TRY(co_await parts_.tokens.vetUser(joinRequest.bootstrapToken, joinRequest.password));
  }
  const Entry entry{joinRequest, isLocal, std::move(keyFingerprint)};
  CO_TRY(co_await judgeJoinRequest(record, entry));
  co_return {};
}

// The certificate has been judged against the record on its way in.
Task<Result<>> Registrar::rehearseAdoption(const JoinRequest& joinRequest,
                                           const store::NodeRecord& record) {
  if (!joinRequest.kubelet) co_return fail(Fault::Invalid, "node password not set");
  if (!record.reservedKey.empty() && record.reservedKey != joinRequest.kubelet->keyFingerprint) {
    co_return fail(reservedError(record));
  }
  if (record.version == 0) CO_TRY(checkRoomForNode(record.name));
  if (!record.keys.empty() || parts_.api == nullptr) co_return {};
  CO_TRY_ASSIGN(const bool registered, co_await nodeExists(joinRequest.node));
  if (registered) co_return {};
  co_return fail(Fault::Unavailable, "the cluster has no Node named {} yet", joinRequest.node);
}

}  // namespace postern::join
