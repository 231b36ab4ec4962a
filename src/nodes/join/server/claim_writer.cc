#include "nodes/join/server/claim_writer.h"

#include <algorithm>

#include "base/log.h"
#include "kube/node_lookup.h"

namespace postern::join {
namespace {

constexpr size_t kMostJoinTokens = 8;

}  // namespace

Task<Result<>> ClaimWriter::enter(store::Records& records, const JoinAttempt& attempt) {
  CO_TRY_ASSIGN(bool listed, co_await listKey(records, attempt));
  if (listed) co_return {};
  CO_TRY(co_await labeler_.applyTokenLabelsAndTaints(attempt.joinRequest.node));
  CO_TRY_ASSIGN(listed, co_await listKey(records, attempt));
  co_return listed ? Result<>() : fail(Fault::Busy, "its record changed meanwhile; try again");
}

Task<Result<bool>> ClaimWriter::listKey(store::Records& records, const JoinAttempt& attempt) {
  const JoinRequest& joinRequest = attempt.joinRequest;
  const bool isInCluster = context_.api != nullptr && &records == &context_.records;
  bool listed = false;
  bool joined = false;
  bool wasAwaited = false;
  CO_TRY(
      co_await records.update(joinRequest.node, [&](store::NodeRecord& record) -> Task<Result<>> {
        CO_TRY_ASSIGN(const Entitlement entitlement,
                      co_await judge_.entitlementOf(record, attempt));
        wasAwaited = !record.reservedKey.empty();
        if (entitlement != Entitlement::Holder)
          CO_TRY(co_await claim(record, attempt, entitlement));
        // Or a node that still has a certificate for this key could make its Node first.
        listed = !isInCluster || !record.owesTokenLabelsAndTaints;
        if (!listed) co_return {};
        const bool isFirst = record.keys.empty();
        joined = joined || isFirst;
        if (isFirst) admit(record);
        // A node that comes from k3s goes on showing k3s's certificate until it has ours.
        if (isFirst && joinRequest.kubelet &&
            isCurrentClusterCertificate(*joinRequest.kubelet, record)) {
          record.addKey(keyOfKubelet(*joinRequest.kubelet));
        }
        record.addKey(attempt.certified);
        noteToken(record, joinRequest);
        if (joinRequest.purpose == kKubeletServing) record.addresses = joinRequest.addresses;
        if (joinRequest.purpose == kKubeletClient) record.followsKubelet = false;
        rules_.noteNode(record);
        co_return {};
      }));
  if (joined) log::info("node {} joined", joinRequest.node);
  if (wasAwaited) co_await room_.dismiss(joinRequest.node, attempt.certified.fingerprint);
  co_return listed;
}

Task<Result<>> ClaimWriter::claim(store::NodeRecord& record, const JoinAttempt& attempt,
                                  Entitlement entitlement) {
  const JoinRequest& joinRequest = attempt.joinRequest;
  const std::string& password = joinRequest.password;
  const bool takesChecks = context_.admission == Admission::Checks;
  if (entitlement == Entitlement::Newcomer && quarantine_.takesNewcomerTo(record)) {
    if (record.version == 0) CO_TRY(quarantine_.checkRoomFor(record.name));
    record.isQuarantined = true;
  }
  if (entitlement == Entitlement::Member && !attempt.isLocal && record.keys.empty()) {
    CO_TRY_ASSIGN(const json::Value node, co_await kube::fetchNode(context_.api, record.name));
    quarantine_.inherit(record, node);
    // Its Node may have been deleted to be rid of the taint.
    record.isQuarantined |= takesChecks && node.is_null();
  }
  CO_TRY_ASSIGN(record.passwordHash,
                co_await context_.passwords.hash(password, joinRequest.asker()));
  if (isUnclaimed(record)) record.isUnfinished = true;
  admit(record);
  record.joinTokens.clear();
  if (joinRequest.token) record.joinTokens = {joinRequest.token->text()};
  record.tokenLabelsAndTaints = {};
  if (!joinRequest.bootstrapToken.empty()) {
    CO_TRY_ASSIGN(record.tokenLabelsAndTaints,
                  co_await context_.tokens.spend(joinRequest.bootstrapToken, record.name, password,
                                                 record.passwordHash));
  }
  record.owesTokenLabelsAndTaints = !record.tokenLabelsAndTaints.empty() || record.isQuarantined;
  co_return {};
}

// k3s's agents show their token at each start, and so may come to have a newer one.
void ClaimWriter::noteToken(store::NodeRecord& record, const JoinRequest& joinRequest) const {
  std::vector<std::string>& known = record.joinTokens;
  if (!joinRequest.token || known.empty()) return;
  if (std::ranges::count(known, joinRequest.token->text()) > 0) return;
  std::erase_if(known, [this](const std::string& id) { return !context_.tokens.isReusable(id); });
  if (known.size() < kMostJoinTokens) known.push_back(joinRequest.token->text());
}

Task<Result<>> ClaimWriter::finishClaim(std::string node) {
  return context_.records.update(std::move(node),
                                 [this](store::NodeRecord& record) -> Task<Result<>> {
                                   if (record.version == 0)
                                     co_return fail(Fault::Conflict, "it was just deleted");
                                   if (record.state != store::NodeState::Admitted) co_return {};
                                   record.isUnfinished = false;
                                   rules_.noteNode(record);
                                   co_return {};
                                 });
}

Task<> ClaimWriter::noteTunnel(store::SharedRecord known) {
  if (!known || !known->isUnfinished) co_return;
  auto finish = [this, node = known->name] { return finishClaim(node); };
  std::ignore = co_await withTimeout(1s, "it", runOn(context_.control, std::move(finish)));
}

}  // namespace postern::join
