#include "nodes/join/server/approval_gate.h"

#include <algorithm>

#include "kube/causes.h"

namespace postern::join {

void ApprovalGate::noteRecord(const std::string& name, const store::NodeRecord* record) {
  holds_.note(name, record);
  if (record != nullptr && record->needsApproval) {
    needingApproval_.insert(name);
  } else {
    needingApproval_.erase(name);
  }
  if (record != nullptr) room_.noteRecord(*record);
}

Task<Result<>> ApprovalGate::checkApproval(const store::NodeRecord& record,
                                           const JoinAttempt& attempt, bool isItsKubelet) {
  if (attempt.isLocal) co_return {};
  if (record.reservedKey.empty()) {
    const std::string cause = isItsKubelet ? "" : causeToWait(record, attempt.joinRequest);
    if (cause.empty()) co_return {};
    co_return fail(co_await sendToWait(attempt, "approve", cause));
  }
  if (record.reservedKey == attempt.requestKey) co_return {};
  if (context_.admission == Admission::Auto) co_return fail(reservedError(record));
  co_return fail(
      co_await sendToWait(attempt, "approve", "another key has been approved for the name"));
}

std::string ApprovalGate::causeToWait(const store::NodeRecord& record,
                                      const JoinRequest& joinRequest) const {
  if (context_.admission == Admission::Manual) return "it is new";
  if (record.needsApproval) return "it would replace another machine";
  if (!joinRequest.token) return "";
  const std::string revoked = holds_.causeOf(*joinRequest.token);
  // To open a revoked name to anyone is to take that risk, for that name alone.
  const bool isOpened = record.state == store::NodeState::Open && !record.isVacant &&
                        isAmong(*joinRequest.token, record.heldTokens);
  if (revoked.empty() || isOpened) return "";
  return fmt::format("the revoked node {} may have its token", revoked);
}

// Such a certificate names no node, so a revoked machine's cannot be told from any other's.
Result<> ApprovalGate::checkTokenAlone(const JoinRequest& joinRequest) const {
  if (context_.admission != Admission::Auto) {
    return fail(Fault::Forbidden,
                "unless --admission is auto, the token alone gets no certificate; "
                "send a node's name and password, or show its kubelet's certificate");
  }
  for (const auth::TokenId& token : {joinRequest.token.value(), context_.tokens.agentToken()}) {
    const std::string node = holds_.causeOf(token);
    if (!node.empty()) return fail(heldTokenError(token, node));
  }
  return {};
}

Task<Error> ApprovalGate::sendToWait(const JoinAttempt& attempt, std::string_view command,
                                     std::string_view cause) {
  const JoinRequest& joinRequest = attempt.joinRequest;
  if (joinRequest.isRehearsal && command == "approve") {
    co_return Error{.fault = Fault::Unavailable,
                    .message = fmt::format("once its agent runs, node {} {}, as {}",
                                           joinRequest.node, kube::kIsWaiting, cause),
                    .cause = Cause::AwaitsApproval};
  }
  if (joinRequest.isRehearsal) {
    co_return Error{Fault::Conflict,
                    fmt::format("{}. Choose another --node-name, or start the agent and run "
                                "`postern node {} {}` on the server",
                                cause, command, joinRequest.node)};
  }
  if (attempt.requestKey.empty()) {
    co_return Error{Fault::Forbidden,
                    fmt::format("node {} needs an administrator's word, as {}; but its agent sent "
                                "no certificate request, and so has no key to approve. Use a newer "
                                "agent",
                                joinRequest.node, cause)};
  }
  if (!joinRequest.bootstrapToken.empty()) {
    const Result<> usable =
        co_await context_.tokens.vetUser(joinRequest.bootstrapToken, joinRequest.password);
    if (!usable) co_return usable.error();
  }
  const bool isListed =
      co_await room_.enter(joinRequest.node, attempt.requestKey, joinRequest.from);
  co_return Error{
      .fault = Fault::Unavailable,
      .message = fmt::format("node {0} {1}, as {2}{3}. On the server, run `postern node {4} {0} "
                             "--fingerprint {5}`",
                             joinRequest.node, kube::kIsWaiting, cause,
                             isListed ? "" : "; the waiting room is too full to list it", command,
                             attempt.requestKey),
      .cause = Cause::AwaitsApproval};
}

bool ApprovalGate::mayHaveWaiters(const std::string& node) const {
  if (context_.admission != Admission::Auto) return true;
  if (node.empty() ? !needingApproval_.empty() : needingApproval_.contains(node)) return true;
  return std::ranges::any_of(
      holds_.all(), [this](const auto& hold) { return context_.tokens.isReusable(hold.first); });
}

Task<Result<approval::WaitingRoom::Machines>> ApprovalGate::waitingFor(std::string node) {
  const store::SharedRecord record = context_.records.find(node);
  const bool isRevoked = record && record->state == store::NodeState::Revoked;
  if (!mayHaveWaiters(node) || isRevoked) co_return approval::WaitingRoom::Machines();
  CO_TRY_ASSIGN(approval::WaitingRoom::Machines waiting, co_await room_.list(std::move(node)));
  // The Lease of a rejected key may have outlasted its deletion.
  std::erase_if(waiting, [this](const approval::WaitingRoom::Machine& machine) {
    const store::SharedRecord wanted = context_.records.find(machine.node);
    return wanted && !checkNotRejected(*wanted, machine.fingerprint);
  });
  co_return waiting;
}

}  // namespace postern::join
