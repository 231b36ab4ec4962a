#include "nodes/join/server/record_reconciler.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/encoding.h"
#include "base/keys_after.h"
#include "base/log.h"
#include "kube/node_lookup.h"
#include "store/record_repair.h"

namespace postern::join {

void RecordReconciler::onNode(const std::string& name, bool exists) {
  const store::SharedRecord record = context_.records.find(name);
  if (exists && (!record || (actionFor(*record) == Action::None && !lacksTaint(*record)))) return;
  if (!exists) deleted_[name] = record;
  (deleted_.contains(name) ? urgent_ : due_).insert(name);
  changed_.notify();
}

Task<> RecordReconciler::run() {
  started_ = Clock::now();
  return race(sweepForEver(), diskClaims_.moveForEver());
}

RecordReconciler::Action RecordReconciler::actionFor(const store::NodeRecord& record) const {
  const ClockCheck& clock = context_.clock;
  if (store::isDatedAhead(record, clock.latest()) && datedBack(record) != record)
    return Action::DateBack;
  if (isSpent(record)) return Action::RemoveVacant;
  if (record.state != store::NodeState::Admitted) return Action::None;
  if (context_.table.hasNode(record.name)) {
    if (record.nodeUid.empty()) return Action::NoteProgress;
    return record.nodeUid == context_.table.nodeOf(record.name).uid ? Action::None
                                                                    : Action::Release;
  }
  if (record.hadNode) return context_.api != nullptr ? Action::Release : Action::None;
  if (!record.isUnfinished) return Action::None;
  if (tunnels_.hasEverConnected(record.name)) return Action::NoteProgress;
  // A node cannot finish while the server is down.
  const bool overdue = clock.earliest() - record.joined > context_.claimLifetime &&
                       Clock::now() - started_ > context_.claimLifetime;
  return overdue ? Action::Release : Action::None;
}

// To a slow clock, good dates look like future ones. Lowering `certifiedAfter` lets replaced
// certificates back in, so that is never done on one clock's word.
store::NodeRecord RecordReconciler::datedBack(store::NodeRecord record) const {
  const WallTime certifiedAfter = record.certifiedAfter;
  if (context_.clock.isSettled()) store::dateBack(record, context_.clock.latest());
  if (!context_.clock.hasWitness()) record.certifiedAfter = certifiedAfter;
  return record;
}

// Whether it is vacant, and has no rejected key and no hold left.
bool RecordReconciler::isSpent(const store::NodeRecord& record) const {
  if (!record.isVacant || !record.rejectedKeys.empty()) return false;
  if (record.heldTokens.empty()) return true;
  return context_.clock.isSettled() &&
         std::ranges::none_of(record.heldTokens, [this](const std::string& id) {
           return context_.tokens.isReusable(id);
         });
}

bool RecordReconciler::lacksTaint(const store::NodeRecord& record) const {
  return record.isQuarantined && context_.table.hasNode(record.name) &&
         !context_.table.nodeOf(record.name).isQuarantined;
}

bool RecordReconciler::mayComeDue(const store::NodeRecord& record) const {
  return record.isVacant || record.isUnfinished ||
         store::isDatedAhead(record, context_.clock.latest());
}

Task<> RecordReconciler::findDue() {
  constexpr size_t kRecordsInTurn = 1024;
  // The others are looked at a few at a time, since a clock that is set back can unsettle any.
  const std::vector<std::string> inTurn =
      keysAfter(context_.records.all(), lastInTurn_, kRecordsInTurn);
  lastInTurn_ = inTurn.size() == kRecordsInTurn ? inTurn.back() : "";
  unsettled_.insert(inTurn.begin(), inTurn.end());

  size_t looks = 0;
  for (const std::string& name : std::exchange(unsettled_, {})) {
    if (++looks % kRecordsInTurn == 0) co_await Loop::current().nextTurn();
    const store::SharedRecord record = context_.records.find(name);
    if (!record) continue;
    if (actionFor(*record) != Action::None || lacksTaint(*record)) due_.insert(name);
    if (mayComeDue(*record)) unsettled_.insert(name);
  }
}

Task<> RecordReconciler::sweepForEver() {
  const Duration interval = std::min<Duration>(10s, context_.claimLifetime / 4);
  for (Clock::time_point nextSweep;;) {
    if (Clock::now() >= nextSweep) {
      nextSweep = Clock::now() + interval;
      co_await findDue();
      for (const auto& [name, record] : deleted_) urgent_.insert(name);
      std::erase_if(podlessSince_,
                    [this](const auto& entry) { return !due_.contains(entry.first.first); });
    }
    while (!urgent_.empty() || !due_.empty()) {
      const std::string name = *(urgent_.empty() ? due_ : urgent_).begin();
      urgent_.erase(name);
      due_.erase(name);
      unsettled_.insert(name);
      const Result<> done = co_await attend(name);
      if (!done) log::warning("keeping the record of node {}: {}", name, done.error().message);
    }
    const Duration pause = std::max<Duration>(nextSweep - Clock::now(), 10ms);
    co_await Unless(changed_, then<bool>(sleepFor(pause), true));
  }
}

Task<Result<>> RecordReconciler::attend(std::string node) {
  // First, so that a Node which was made again without it is tainted before the record goes.
  if (const auto record = context_.records.find(node); record && lacksTaint(*record)) {
    const Result<> restored = co_await quarantine_.restoreTaint(node);
    if (!restored)
      log::warning("putting the taint back on node {}: {}", node, restored.error().message);
  }
  if (deleted_.contains(node)) CO_TRY(co_await releaseDeleted(node));
  const store::SharedRecord known = context_.records.find(node);
  const Action action = known ? actionFor(*known) : Action::None;
  if (action == Action::NoteProgress) co_return co_await claims_.finishClaim(node);
  if (action == Action::DateBack) co_return co_await dateBack(node);
  if (action == Action::RemoveVacant) co_return co_await removeVacant(known);
  if (action != Action::Release) co_return {};
  CO_TRY_ASSIGN(const json::Value object, co_await kube::fetchNode(context_.api, node));
  const std::string uid = json::text(object, "/metadata/uid");
  if (!uid.empty() && (known->nodeUid.empty() || known->nodeUid == uid)) co_return {};
  const auto stillDue = [this](const auto& record) { return actionFor(record) == Action::Release; };
  CO_TRY_ASSIGN(const bool removed, co_await freeName(node, stillDue));
  if (removed) {
    log::info("the name {} is free: {}", node,
              known->hadNode ? "its Node is gone" : "neither a Node nor a tunnel came");
  }
  co_return {};
}

Task<Result<>> RecordReconciler::dateBack(std::string node) {
  CO_TRY(
      co_await context_.records.update(node, [this](store::NodeRecord& record) -> Task<Result<>> {
        if (record.version == 0) co_return fail(Fault::Unavailable, "it was just deleted");
        record = datedBack(std::move(record));
        co_return {};
      }));
  log::warning("the record of node {} was dated in the future; has a server's clock been wrong?",
               node);
  co_return {};
}

Task<Result<>> RecordReconciler::removeVacant(store::SharedRecord known) {
  // A token that is newer than this server's own would look like one that has been rotated.
  if (!known->heldTokens.empty() && !co_await hasNewestTokens_()) co_return {};
  if (known->revokedUntil != WallTime()) {
    CO_TRY_ASSIGN(const bool ended, co_await havePodTokensEnded(*known));
    if (!ended) co_return {};
  }
  const auto unchanged = [&](const auto& stored) { return stored.version == known->version; };
  CO_TRY(co_await context_.records.removeIf(known->name, unchanged));
  co_return {};
}

// The API server itself refuses a token once the Node or the pod that it is bound to is gone.
Task<Result<bool>> RecordReconciler::havePodTokensEnded(const store::NodeRecord& record) {
  if (context_.api == nullptr) co_return true;
  // In the lower modes, Postern has no right to list pods.
  if (context_.table.policy().mode < tunnel::EgressMode::Pod || context_.table.hasNode(record.name))
    co_return false;
  const std::pair key{record.name, record.version};
  if (!podlessSince_.contains(key)) {
    const std::string path =
        "/api/v1/pods?limit=1&fieldSelector=spec.nodeName%3D" + percentEncode(record.name);
    CO_TRY_ASSIGN(const json::Value pods, co_await context_.api->get(path));
    if (!json::items(pods, "/items").empty() || !json::text(pods, "/metadata/continue").empty())
      co_return false;
    podlessSince_[key] = Clock::now();
  }
  // By then no server has such a token's review in its cache.
  co_return Clock::now() - podlessSince_.at(key) > context_.claimLifetime;
}

// That frees the name even if a Node has been made under it since, and ends Postern's keys.
Task<Result<>> RecordReconciler::releaseDeleted(const std::string& node) {
  const store::SharedRecord then = deleted_.at(node);
  const auto isThatNodes = [&](const store::NodeRecord& record) {
    // With no record then, there may be a Secret that k3s made.
    return record.state == store::NodeState::Admitted &&
           (then ? record.passwordHash == then->passwordHash && record.joined == then->joined
                 : record.keys.empty() && !record.isQuarantined);
  };
  CO_TRY(co_await freeName(node, isThatNodes));
  if (deleted_.at(node) == then) deleted_.erase(node);
  co_return {};
}

Task<Result<bool>> RecordReconciler::freeName(std::string node,
                                              std::function<bool(const store::NodeRecord&)> test) {
  bool mustStay = false;
  const auto mayGo = [&](const store::NodeRecord& record) {
    const bool isDue = test(record);
    mustStay = isDue && (!record.heldTokens.empty() || record.revokedUntil != WallTime());
    return isDue && !mustStay;
  };
  CO_TRY_ASSIGN(const bool removed, co_await context_.records.removeIf(node, mayGo));
  if (!mustStay) co_return removed;
  bool vacated = false;
  CO_TRY(co_await context_.records.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    if (record.version == 0) co_return fail(Fault::Conflict, "it was just deleted");
    vacated = test(record);
    if (vacated) record.vacate();
    co_return {};
  }));
  co_return vacated;
}

}  // namespace postern::join
