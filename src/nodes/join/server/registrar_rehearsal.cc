// What the registrar would say to a machine, for `postern agent --check`. Nothing is signed,
// stored, spent or put in the waiting room.
#include "nodes/join/server/registrar.h"

namespace postern::join {

Task<Result<>> Registrar::rehearseInSlot(Application application, std::string keyFingerprint) {
  const std::string& node = application.node;
  application.isRehearsal = true;
  application.isRenewal = application.isNodeIdentity;
  bool isLocal = false;
  if (node == parts_.table.policy().localNode && !application.password.empty()) {
    CO_TRY_ASSIGN(isLocal, co_await parts_.passwords.verifyLocally(application.password));
  }
  if (!application.isRenewal && !isLocal)
    parts_.table.dropAddressesOfOthers(node, application.addresses);
  CO_TRY(co_await vet(application, isLocal, /*isReady=*/true));
  CO_TRY_ASSIGN(const store::NodeRecord record, co_await parts_.records.read(node));
  if (application.password.empty()) co_return co_await rehearseAdoption(application, record);

  if (!application.bootstrapToken.empty()) {
    CO_TRY(co_await parts_.tokens.vetUser(application.bootstrapToken, application.password));
  }
  const Entry entry{application, isLocal, std::move(keyFingerprint)};
  CO_TRY(co_await judgeApplicant(record, entry));
  co_return {};
}

// The certificate has been judged against the record on its way in.
Task<Result<>> Registrar::rehearseAdoption(const Application& application,
                                           const store::NodeRecord& record) {
  if (!application.kubelet) co_return fail(Fault::Invalid, "node password not set");
  if (!record.reservedKey.empty() && record.reservedKey != application.kubelet->keyFingerprint) {
    co_return fail(reservedError(record));
  }
  if (record.version == 0) CO_TRY(checkRoomForNode(record.name));
  if (!record.keys.empty() || parts_.api == nullptr) co_return {};
  CO_TRY_ASSIGN(const bool registered, co_await nodeExists(application.node));
  if (registered) co_return {};
  co_return fail(Fault::Unavailable, "the cluster has no Node named {} yet", application.node);
}

}  // namespace postern::join
