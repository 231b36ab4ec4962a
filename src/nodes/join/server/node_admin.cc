#include "nodes/join/server/node_admin.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "base/log.h"
#include "kube/node_lookup.h"

namespace postern::join {
namespace {

constexpr size_t kMostRejectedKeys = 64;

// A node's successor gets its pods and their Secrets, so it is not enough to be the only one that
// asks. A command would hide a whole fingerprint in an error, as it does a token.
Error unnamedSuccessorError(std::string_view command,
                            const approval::WaitingRoom::Machine& machine) {
  return {Fault::Conflict,
          fmt::format("one machine asks for the name, from {0}, and it could be anyone who has a "
                      "token. If yours has logged a key that starts with {1:.16}, run `postern "
                      "node {2} {3} --fingerprint {1:.16}`",
                      machine.from, machine.fingerprint, command, machine.node)};
}

// After `replace`, it is still the record that refuses the revoked machine's certificates.
bool barsRevokedMachine(const store::NodeRecord& record) {
  return record.state == store::NodeState::Revoked ||
         (record.state == store::NodeState::Open && !record.isVacant &&
          record.revokedUntil != WallTime());
}

}  // namespace

Task<Result<std::string>> NodeAdmin::approve(std::string node, Choice choice) {
  CO_TRY_ASSIGN(const approval::WaitingRoom::Machines waiting,
                co_await candidatesFor(node, choice.fingerprint.has_value()));
  std::string key;
  const auto reserve = [&](store::NodeRecord& record) -> Task<Result<>> {
    CO_TRY(checkUnchanged(record, choice));
    if (record.state == store::NodeState::Revoked) co_return fail(revokedError(node));
    if (!isUnclaimed(record)) {
      CO_TRY_ASSIGN(const bool abandoned, co_await rules_.isAbandoned(record));
      if (!abandoned) co_return fail(heldError(node));
    }
    CO_TRY_ASSIGN(key, approval::chooseKey(waiting, record.reservedKey, choice.fingerprint));
    if (record.needsApproval && !choice.fingerprint && !waiting.empty())
      co_return fail(unnamedSuccessorError("approve", waiting.front()));
    if (key.empty()) key = record.reservedKey;
    if (key.empty()) co_return fail(Fault::NotFound, "no machine is waiting to be node {}", node);
    // An open record is leave to take the name, so nothing will check it later.
    if (record.state != store::NodeState::Open || record.isVacant)
      CO_TRY(co_await rules_.checkNameIsFree(node, false));
    record.state = store::NodeState::Open;
    record.passwordHash.clear();
    record.reservedKey = key;
    record.isVacant = record.needsApproval = false;
    std::erase(record.rejectedKeys, key);
    co_return {};
  };
  if (choice.isDryRun) {
    CO_TRY_ASSIGN(store::NodeRecord copy, co_await context_.records.read(node));
    CO_TRY(co_await reserve(copy));
    co_return key;
  }
  CO_TRY(co_await context_.records.update(node, reserve));
  log::info("the name {} is reserved for the key {}", node, key);
  co_return key;
}

Task<Result<std::string>> NodeAdmin::reject(std::string node, Choice choice) {
  CO_TRY_ASSIGN(const approval::WaitingRoom::Machines waiting,
                co_await candidatesFor(node, choice.fingerprint.has_value()));
  std::string key;
  CO_TRY(co_await context_.records.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    CO_TRY(checkUnchanged(record, choice));
    CO_TRY(co_await checkIsKnown(record));
    CO_TRY_ASSIGN(key, approval::chooseKey(waiting, record.reservedKey, choice.fingerprint));
    if (key.empty()) co_return fail(Fault::NotFound, "no machine is waiting to be node {}", node);
    if (record.listsKey(key)) {
      co_return fail(Fault::Conflict,
                     "that machine has joined; `postern node revoke {}` takes it away", node);
    }
    if (record.version == 0) record.vacate();
    if (record.reservedKey == key) {
      record.reservedKey.clear();
      record.needsApproval = true;
    }
    std::vector<std::string>& rejected = record.rejectedKeys;
    std::erase(rejected, key);
    if (rejected.size() >= kMostRejectedKeys) rejected.erase(rejected.begin());
    rejected.push_back(key);
    co_return {};
  }));
  log::info("the key {} is rejected for the name {}", key, node);
  co_await room_.dismiss(node, key);
  co_return key;
}

Task<Result<>> NodeAdmin::replace(std::string node, Choice choice) {
  if (choice.isForAnyone && choice.fingerprint) {
    co_return fail(Fault::Invalid, "give --any or --fingerprint, but not both");
  }
  approval::WaitingRoom::Machines waiting;
  if (!choice.isForAnyone) {
    CO_TRY_ASSIGN(waiting, co_await candidatesFor(node, choice.fingerprint.has_value()));
  }
  std::string key;
  CO_TRY(co_await context_.records.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    CO_TRY(checkUnchanged(record, choice));
    CO_TRY(co_await checkIsKnown(record));
    CO_TRY_ASSIGN(key, approval::chooseKey(waiting, record.reservedKey, choice.fingerprint));
    if (!choice.fingerprint && !key.empty() && key != record.reservedKey)
      co_return fail(unnamedSuccessorError("replace", waiting.front()));
    const Result<WallTime> now = co_await context_.clock.askCluster();
    // Too early a date would let the revoked machine's tokens in, and too late keep the next's out.
    if (!now && record.state == store::NodeState::Revoked)
      co_return now.error().within("the end of the revocation cannot be dated");
    record.reset(store::NodeState::Open, now.value_or(context_.clock.latest()));
    record.reservedKey = key;
    record.needsApproval = key.empty() && !choice.isForAnyone;
    std::erase(record.rejectedKeys, key);
    co_return {};
  }));
  if (!key.empty()) log::info("the name {} is reserved for the key {}", node, key);
  co_return {};
}

Task<Result<>> NodeAdmin::revoke(std::string node, Choice choice) {
  CO_TRY(co_await context_.records.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    CO_TRY(checkUnchanged(record, choice));
    CO_TRY(co_await checkIsKnown(record));
    CO_TRY_ASSIGN(const std::vector<std::string> tokens, tokensOnMachine(record));
    std::set<std::string> held(tokens.begin(), tokens.end());
    for (const std::string& id : record.heldTokens) {
      if (context_.tokens.isReusable(id)) held.insert(id);
    }
    record.reset(store::NodeState::Revoked, context_.clock.latest());
    record.heldTokens = {held.begin(), held.end()};
    co_return {};
  }));
  if (gate_.mayHaveWaiters("")) co_await room_.dismiss(node, "");
  co_return {};
}

Task<Result<bool>> NodeAdmin::remove(std::string node, Choice choice) {
  if (choice.isDryRun) {
    CO_TRY_ASSIGN(const store::NodeRecord record, co_await context_.records.read(node));
    CO_TRY(co_await checkRemovable(record, choice));
    co_return barsRevokedMachine(record);
  }
  bool lifts = false;
  CO_TRY(co_await context_.records.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    CO_TRY(co_await checkRemovable(record, choice));
    lifts = barsRevokedMachine(record);
    if (record.state == store::NodeState::Revoked) {
      const Result<WallTime> now = co_await context_.clock.askCluster();
      if (!now) co_return now.error().within("the end of the revocation cannot be dated");
      record.reset(store::NodeState::Open, *now);
    }
    record.vacate();
    co_return {};
  }));
  // If this fails, the record reconciler does it later.
  std::ignore = co_await context_.records.removeIf(node, [](const store::NodeRecord& record) {
    return record.isVacant && record.heldTokens.empty() && record.rejectedKeys.empty() &&
           record.revokedUntil == WallTime();
  });
  log::info("the record of node {} is deleted{}", node, lifts ? ", and its revocation lifted" : "");
  co_return lifts;
}

Task<Result<>> NodeAdmin::checkRemovable(const store::NodeRecord& record, const Choice& choice) {
  const std::string& node = record.name;
  if (barsRevokedMachine(record) && !choice.mayLiftRevocation) {
    co_return fail(Fault::Conflict,
                   "node {} was revoked, and its record is what keeps that machine out; give "
                   "--lift-revocation to delete it anyway",
                   node);
  }
  CO_TRY_ASSIGN(const bool registered, co_await kube::nodeExists(context_.api, node));
  if (ifStored(record) == nullptr && !registered) {
    co_return fail(Fault::NotFound, "node {} has no record{}", node,
                   context_.table.isOverSsh(node) ? "; take it out of --ssh-node" : "");
  }
  CO_TRY(checkUnchanged(record, choice));
  if (!registered || choice.isDryRun) co_return {};
  // With no record, nothing would keep its quarantine, and no token could claim its name.
  co_return fail(Fault::Conflict,
                 "the cluster has a Node named {0}, which must go first; `postern node delete {0}` "
                 "deletes both",
                 node);
}

// A flood could leave an attacker's machine as the only one that is listed. Another
// server's room is known to be full only by its Leases.
Task<Result<approval::WaitingRoom::Machines>> NodeAdmin::candidatesFor(std::string node,
                                                                       bool isNamed) {
  CO_TRY_ASSIGN(approval::WaitingRoom::Machines waiting, co_await gate_.waitingFor(node));
  if (isNamed || waiting.size() != 1) co_return waiting;
  CO_TRY_ASSIGN(const approval::WaitingRoom::Machines all, co_await gate_.waitingFor(""));
  if (all.size() < approval::WaitingRoom::kMostMachines && !room_.hasLatelyOverflowed())
    co_return waiting;
  co_return fail(Fault::Conflict,
                 "the waiting room has been too full to list every machine; give the --fingerprint "
                 "that yours has logged");
}

// So that a slip of the hand is not taken for a node.
Task<Result<>> NodeAdmin::checkIsKnown(const store::NodeRecord& record) {
  if (ifStored(record) != nullptr || context_.table.isOverSsh(record.name)) co_return {};
  CO_TRY_ASSIGN(const bool registered, co_await kube::nodeExists(context_.api, record.name));
  if (registered) co_return {};
  CO_TRY_ASSIGN(const approval::WaitingRoom::Machines waiting,
                co_await gate_.waitingFor(record.name));
  if (!waiting.empty()) co_return {};
  co_return fail(Fault::NotFound, "there is no node named {}", record.name);
}

Result<> NodeAdmin::checkUnchanged(const store::NodeRecord& record, const Choice& choice) const {
  // No watch sees a Secret that k3s made, so its node was shown with no record.
  const bool isK3s = record.isUnfinished && record.keys.empty() &&
                     !record.owesTokenLabelsAndTaints && !context_.records.find(record.name);
  const std::string etag =
      etagOf(isK3s ? nullptr : ifStored(record), context_.table.hasNode(record.name));
  if (!choice.ifMatch || *choice.ifMatch == etag) return {};
  return fail(Fault::Conflict,
              "node {} has changed since it was shown, so nothing was done; look at it again",
              record.name);
}

// The ids of the tokens that the record's machine may have.
Result<std::vector<std::string>> NodeAdmin::tokensOnMachine(const store::NodeRecord& record) const {
  const bool isPresent = record.state == store::NodeState::Admitted;
  // One that was adopted has shown no token. Any that the record lists is an earlier machine's.
  const bool isAdopted = record.followsKubelet && record.passwordHash.empty();
  if (!isAdopted && (!record.joinTokens.empty() || (!isPresent && !record.heldTokens.empty())))
    return record.joinTokens;
  // Its record does not say, so it may be any that would have served.
  if (!(isPresent ? record.passwordHash : record.retiredPasswordHash).empty())
    return context_.tokens.allReusable(TokenManager::Use::Joining);
  if (context_.api != nullptr && (isAdopted || context_.table.hasNode(record.name)))
    return context_.tokens.allReusable(TokenManager::Use::TlsBootstrap);
  return {};
}

}  // namespace postern::join
