// Taking a name or a key away, and keeping out whoever still has the machine's token.
#include <algorithm>
#include <set>

#include "base/log.h"
#include "nodes/join/server/registrar.h"

namespace postern::join {
namespace {

constexpr size_t kMostJoinTokens = 8;
constexpr size_t kMostRejectedKeys = 64;

}  // namespace

void Registrar::noteRecord(const std::string& name, const store::NodeRecord* record) {
  holds_.note(name, record);
  if (record != nullptr && record->needsApproval) {
    needingApproval_.insert(name);
  } else {
    needingApproval_.erase(name);
  }
  if (record != nullptr) parts_.room.noteRecord(*record);
}

// k3s's agents show their token at each start, and so may come to have a newer one.
void Registrar::noteToken(store::NodeRecord& record, const JoinRequest& joinRequest) const {
  std::vector<std::string>& known = record.joinTokens;
  if (!joinRequest.token || known.empty()) return;
  if (std::ranges::count(known, joinRequest.token->text()) > 0) return;
  std::erase_if(known, [this](const std::string& id) { return !parts_.tokens.isReusable(id); });
  if (known.size() < kMostJoinTokens) known.push_back(joinRequest.token->text());
}

// Such a certificate names no node, so a revoked machine's cannot be told from any other's.
Result<> Registrar::checkTokenAlone(const JoinRequest& joinRequest) const {
  if (parts_.admission != Admission::Auto) {
    return fail(Fault::Forbidden,
                "unless --admission is auto, the token alone gets no certificate; "
                "send a node's name and password, or show its kubelet's certificate");
  }
  for (const auth::TokenId& token : {joinRequest.token.value(), parts_.tokens.agentToken()}) {
    const std::string node = holds_.causeOf(token);
    if (!node.empty()) return fail(heldTokenError(token, node));
  }
  return {};
}

// The ids of the tokens that the record's machine may have.
Result<std::vector<std::string>> Registrar::tokensOnMachine(const store::NodeRecord& record) const {
  const bool isPresent = record.state == store::NodeState::Admitted;
  // One that was adopted has shown no token. Any that the record lists is an earlier machine's.
  const bool isAdopted = record.followsKubelet && record.passwordHash.empty();
  if (!isAdopted && (!record.joinTokens.empty() || (!isPresent && !record.heldTokens.empty())))
    return record.joinTokens;
  // Its record does not say, so it may be any that would have served.
  if (!(isPresent ? record.passwordHash : record.retiredPasswordHash).empty())
    return parts_.tokens.allReusable(TokenManager::Use::Joining);
  if (parts_.api != nullptr && (isAdopted || parts_.table.hasNode(record.name)))
    return parts_.tokens.allReusable(TokenManager::Use::TlsBootstrap);
  return {};
}

Task<Result<>> Registrar::revoke(std::string node, Choice choice) {
  CO_TRY(co_await parts_.records.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    CO_TRY(checkUnchanged(record, choice));
    CO_TRY(co_await checkIsKnown(record));
    CO_TRY_ASSIGN(const std::vector<std::string> tokens, tokensOnMachine(record));
    std::set<std::string> held(tokens.begin(), tokens.end());
    for (const std::string& id : record.heldTokens) {
      if (parts_.tokens.isReusable(id)) held.insert(id);
    }
    record.reset(store::NodeState::Revoked, parts_.clock.latest());
    record.heldTokens = {held.begin(), held.end()};
    co_return {};
  }));
  if (mayHaveWaiters("")) co_await parts_.room.dismiss(node, "");
  co_return {};
}

Task<Result<>> Registrar::replace(std::string node, Choice choice) {
  if (choice.isForAnyone && choice.fingerprint) {
    co_return fail(Fault::Invalid, "give --any or --fingerprint, but not both");
  }
  WaitingRoom::Machines waiting;
  if (!choice.isForAnyone) {
    CO_TRY_ASSIGN(waiting, co_await candidatesFor(node, choice.fingerprint.has_value()));
  }
  std::string key;
  CO_TRY(co_await parts_.records.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    CO_TRY(checkUnchanged(record, choice));
    CO_TRY(co_await checkIsKnown(record));
    CO_TRY_ASSIGN(key, chooseKey(waiting, record.reservedKey, choice.fingerprint));
    record.reset(store::NodeState::Open, parts_.clock.latest());
    record.reservedKey = key;
    record.needsApproval = key.empty() && !choice.isForAnyone;
    std::erase(record.rejectedKeys, key);
    co_return {};
  }));
  if (!key.empty()) log::info("the name {} is reserved for the key {}", node, key);
  co_return {};
}

Task<Result<std::string>> Registrar::reject(std::string node, Choice choice) {
  CO_TRY_ASSIGN(const WaitingRoom::Machines waiting,
                co_await candidatesFor(node, choice.fingerprint.has_value()));
  std::string key;
  CO_TRY(co_await parts_.records.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    CO_TRY(checkUnchanged(record, choice));
    CO_TRY(co_await checkIsKnown(record));
    CO_TRY_ASSIGN(key, chooseKey(waiting, record.reservedKey, choice.fingerprint));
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
  co_await parts_.room.dismiss(node, key);
  co_return key;
}

Task<Result<bool>> Registrar::freeName(std::string node,
                                       std::function<bool(const store::NodeRecord&)> test) {
  bool mustStay = false;
  const auto mayGo = [&](const store::NodeRecord& record) {
    const bool isDue = test(record);
    mustStay = isDue && (!record.heldTokens.empty() || record.revokedUntil != WallTime());
    return isDue && !mustStay;
  };
  CO_TRY_ASSIGN(const bool removed, co_await parts_.records.removeIf(node, mayGo));
  if (!mustStay) co_return removed;
  bool vacated = false;
  CO_TRY(co_await parts_.records.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    if (record.version == 0) co_return fail(Fault::Conflict, "it was just deleted");
    vacated = test(record);
    if (vacated) record.vacate();
    co_return {};
  }));
  co_return vacated;
}

// So that a slip of the hand is not taken for a node.
Task<Result<>> Registrar::checkIsKnown(const store::NodeRecord& record) {
  if (ifStored(record) != nullptr || parts_.table.isOverSsh(record.name)) co_return {};
  CO_TRY_ASSIGN(const bool registered, co_await nodeExists(record.name));
  if (registered) co_return {};
  CO_TRY_ASSIGN(const WaitingRoom::Machines waiting, co_await waitingFor(record.name));
  if (!waiting.empty()) co_return {};
  co_return fail(Fault::NotFound, "there is no node named {}", record.name);
}

Result<> Registrar::checkUnchanged(const store::NodeRecord& record, const Choice& choice) const {
  // No watch sees a Secret that k3s made, so its node was shown with no record.
  const bool isK3s = record.isUnfinished && record.keys.empty() &&
                     !record.owesTokenLabelsAndTaints && !parts_.records.find(record.name);
  const std::string etag =
      etagOf(isK3s ? nullptr : ifStored(record), parts_.table.hasNode(record.name));
  if (!choice.ifMatch || *choice.ifMatch == etag) return {};
  return fail(Fault::Conflict,
              "node {} has changed since it was shown, so nothing was done; look at it again",
              record.name);
}

}  // namespace postern::join
