// The registrar's dealings with the waiting room: who must wait, and what administrators decide.
#include <algorithm>

#include "base/log.h"
#include "kube/causes.h"
#include "nodes/join/server/registrar.h"

namespace postern::join {

// So that nothing is signed for a machine that is only going to wait.
Task<Result<>> Registrar::screen(const JoinRequest& joinRequest) {
  Entry entry{joinRequest};
  if (!joinRequest.signingRequest.empty()) {
    auto read = [request = joinRequest.signingRequest]() -> Result<std::string> {
      TRY_ASSIGN(const pki::Key key, pki::Key::fromSigningRequest(request));
      return key.fingerprint();
    };
    CO_TRY_ASSIGN(entry.requestKey, co_await signing_.run(std::move(read)));
  }
  CO_TRY_ASSIGN(const store::NodeRecord record, co_await parts_.records.read(joinRequest.node));
  CO_TRY(co_await judgeJoinRequest(record, entry));
  co_return {};
}

// For a name that is free.
Task<Result<>> Registrar::checkApproval(const store::NodeRecord& record, const Entry& entry,
                                        bool isItsKubelet) {
  if (entry.isLocal) co_return {};
  if (record.reservedKey.empty()) {
    const std::string cause = isItsKubelet ? "" : causeToWait(record, entry.joinRequest);
    if (cause.empty()) co_return {};
    co_return fail(co_await sendToWait(entry, "approve", cause));
  }
  if (record.reservedKey == entry.requestKey) co_return {};
  if (parts_.admission == Admission::Auto) co_return fail(reservedError(record));
  co_return fail(
      co_await sendToWait(entry, "approve", "another key has been approved for the name"));
}

std::string Registrar::causeToWait(const store::NodeRecord& record,
                                   const JoinRequest& joinRequest) const {
  if (parts_.admission == Admission::Manual) return "it is new";
  if (record.needsApproval) return "it would replace another machine";
  if (!joinRequest.token) return "";
  const std::string revoked = holds_.causeOf(*joinRequest.token);
  // To open a revoked name to anyone is to take that risk, for that name alone.
  const bool isOpened = record.state == store::NodeState::Open && !record.isVacant &&
                        isAmong(*joinRequest.token, record.heldTokens);
  if (revoked.empty() || isOpened) return "";
  return fmt::format("the revoked node {} may have its token", revoked);
}

bool Registrar::mayHaveWaiters(const std::string& node) const {
  if (parts_.admission != Admission::Auto) return true;
  if (node.empty() ? !needingApproval_.empty() : needingApproval_.contains(node)) return true;
  return std::ranges::any_of(
      holds_.all(), [this](const auto& hold) { return parts_.tokens.isReusable(hold.first); });
}

// In any mode, a new machine has not passed the checks that the name's last one did.
bool Registrar::startsInQuarantine(const store::NodeRecord& record) const {
  return parts_.admission == Admission::Checks || !record.approvalLabels.empty();
}

Task<Error> Registrar::sendToWait(const Entry& entry, std::string_view command,
                                  std::string_view cause) {
  const JoinRequest& joinRequest = entry.joinRequest;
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
  if (entry.requestKey.empty()) {
    co_return Error{Fault::Forbidden,
                    fmt::format("node {} needs an administrator's word, as {}; but its agent sent "
                                "no certificate request, and so has no key to approve. Use a newer "
                                "agent",
                                joinRequest.node, cause)};
  }
  if (!joinRequest.bootstrapToken.empty()) {
    const Result<> usable =
        co_await parts_.tokens.vetUser(joinRequest.bootstrapToken, joinRequest.password);
    if (!usable) co_return usable.error();
  }
  const bool isListed =
      co_await parts_.room.enter(joinRequest.node, entry.requestKey, joinRequest.from);
  co_return Error{
      .fault = Fault::Unavailable,
      .message = fmt::format("node {0} {1}, as {2}{3}. On the server, run `postern node {4} {0} "
                             "--fingerprint {5}`",
                             joinRequest.node, kube::kIsWaiting, cause,
                             isListed ? "" : "; the waiting room is too full to list it", command,
                             entry.requestKey),
      .cause = Cause::AwaitsApproval};
}

Task<Result<WaitingRoom::Machines>> Registrar::waitingFor(std::string node) {
  const store::SharedRecord record = parts_.records.find(node);
  const bool isRevoked = record && record->state == store::NodeState::Revoked;
  if (!mayHaveWaiters(node) || isRevoked) co_return WaitingRoom::Machines();
  CO_TRY_ASSIGN(WaitingRoom::Machines waiting, co_await parts_.room.list(std::move(node)));
  // The Lease of a rejected key may have outlasted its deletion.
  std::erase_if(waiting, [this](const WaitingRoom::Machine& machine) {
    const store::SharedRecord wanted = parts_.records.find(machine.node);
    return wanted && !checkNotRejected(*wanted, machine.fingerprint);
  });
  co_return waiting;
}

// A flood could leave an attacker's machine as the only one that is listed. Another
// server's room is known to be full only by its Leases.
Task<Result<WaitingRoom::Machines>> Registrar::candidatesFor(std::string node, bool isNamed) {
  CO_TRY_ASSIGN(WaitingRoom::Machines waiting, co_await waitingFor(node));
  if (isNamed || waiting.size() != 1) co_return waiting;
  CO_TRY_ASSIGN(const WaitingRoom::Machines all, co_await waitingFor(""));
  if (all.size() < WaitingRoom::kMostMachines && !parts_.room.hasLatelyOverflowed())
    co_return waiting;
  co_return fail(Fault::Conflict,
                 "the waiting room has been too full to list every machine; give the --fingerprint "
                 "that yours has logged");
}

Task<Result<std::string>> Registrar::approve(std::string node, Choice choice) {
  CO_TRY_ASSIGN(const WaitingRoom::Machines waiting,
                co_await candidatesFor(node, choice.fingerprint.has_value()));
  std::string key;
  const auto reserve = [&](store::NodeRecord& record) -> Task<Result<>> {
    CO_TRY(checkUnchanged(record, choice));
    if (record.state == store::NodeState::Revoked) co_return fail(revokedError(node));
    if (!isUnclaimed(record)) {
      CO_TRY_ASSIGN(const bool abandoned, co_await isAbandoned(record));
      if (!abandoned) co_return fail(heldError(node));
    }
    CO_TRY_ASSIGN(key, chooseKey(waiting, record.reservedKey, choice.fingerprint));
    if (key.empty()) key = record.reservedKey;
    if (key.empty()) co_return fail(Fault::NotFound, "no machine is waiting to be node {}", node);
    // An open record is leave to take the name, so nothing will check it later.
    if (record.state != store::NodeState::Open || record.isVacant)
      CO_TRY(co_await checkNameIsFree(node, false));
    record.state = store::NodeState::Open;
    record.passwordHash.clear();
    record.reservedKey = key;
    record.isVacant = record.needsApproval = false;
    std::erase(record.rejectedKeys, key);
    co_return {};
  };
  if (choice.isDryRun) {
    CO_TRY_ASSIGN(store::NodeRecord copy, co_await parts_.records.read(node));
    CO_TRY(co_await reserve(copy));
    co_return key;
  }
  CO_TRY(co_await parts_.records.update(node, reserve));
  log::info("the name {} is reserved for the key {}", node, key);
  co_return key;
}

}  // namespace postern::join
