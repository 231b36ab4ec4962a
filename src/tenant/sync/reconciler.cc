#include "tenant/sync/reconciler.h"

#include "base/text.h"
#include "tenant/sync/metadata.h"

namespace postern::tenant::sync {

Task<Result<>> Reconciler::reconcile(ObjectName name) {
  const ObjectKey objectKey{objectType_, name};
  if (translation_.isOnHold(name)) co_return {};
  const bool isKnown = !context_.inventory.uidInTenant(objectKey).empty();
  if (!(isKnown && translation_.isWanted(name)) && !context_.inventory.hasCopyOf(objectKey))
    co_return {};

  Pair pair{name};
  if (auto both = context_.inventory.recall(objectKey)) {
    std::tie(pair.object, pair.copy) = *std::move(both);
  } else {
    CO_TRY_ASSIGN(pair.object, co_await context_.tenant.read(kindOf(objectType_), name));
  }
  if (pair.object.is_null() || !translation_.isWanted(name)) {
    if (!context_.inventory.hasCopyOf(objectKey)) co_return {};
    CO_TRY_ASSIGN(json::Value copy,
                  co_await context_.host.read(kindOf(objectType_), context_.names.onHost(name)));
    co_return co_await removeOrphan(name, std::move(copy));
  }
  const Result<> outcome = co_await bringInLine(pair);
  if (outcome) {
    context_.inventory.remember(objectKey, pair.object, pair.copy);
  } else {
    context_.inventory.forget(objectKey);
    tell(pair, outcome.error());
  }
  co_return outcome;
}

Task<Result<>> Reconciler::bringInLine(Pair& pair) {
  const Result<> found = pair.copy.is_null() ? co_await findCopy(pair) : Result<>();
  if (!found && found.error().fault != Fault::Conflict) co_return found;
  if (translation_.isOnHold(pair.name)) co_return {};
  const auto owner = context_.names.ownerOf(pair.copy);
  if (owner && owner->uid != uidOf(pair.object) && !translation_.mayTakeOver(pair))
    co_return co_await removeOrphan(pair.name, pair.copy);

  // Even an object that can have no copy must be able to end.
  CO_TRY_ASSIGN(const bool isSettled, co_await translation_.settle(pair));
  if (isSettled) co_return {};
  if (!found) co_return context_.collision(pair.object, found.error().message);
  if (pair.copy.is_null() && isGoing(pair.object)) co_return {};

  const Result<> copied = co_await copyDown(pair, /*mayRelax=*/true);
  pair.isInLine = copied.has_value();
  if (!copied && !pair.copy.is_null() && copied.error().fault != Fault::Conflict) {
    json::Value safe = pair.copy;
    translation_.safeguard(pair, copied.error(), safe);
    CO_TRY_ASSIGN(pair.copy,
                  co_await context_.host.update(kindOf(objectType_), pair.copy, std::move(safe)));
  }
  if (!pair.copy.is_null()) CO_TRY(co_await translation_.reflect(pair));
  co_return copied;
}

Task<Result<>> Reconciler::vet(Pair pair, std::string subresource) {
  Result<> outcome = co_await namespaces_.await(pair.name.inNamespace);
  if (outcome) outcome = co_await findCopy(pair);
  if (outcome && !subresource.empty()) co_return co_await translation_.vetPart(pair, subresource);
  if (outcome) outcome = co_await tryCopy(pair);
  if (outcome) co_return {};
  const Error& error = outcome.error();
  // As in any cluster, a workload may wait for room. What makes its pods valid, its controller
  // adds.
  if (pair.stage == Pair::Stage::Template &&
      (error.cause == Cause::QuotaExceeded || error.fault == Fault::Invalid))
    co_return {};
  co_return fail(error.fault == Fault::Conflict ? error.as(Fault::Forbidden) : error);
}

Task<Result<>> Reconciler::tryCopy(Pair& pair) {
  const auto owner = context_.names.ownerOf(pair.copy);
  if (owner && pair.before.is_null()) {
    // Whether a claim gets a kept volume can change while it waits.
    if (objectType_ == kClaimType) co_return {};
    pair.copy = nullptr;
  }
  co_return co_await copyDown(pair, /*mayRelax=*/false);
}

Task<Result<>> Reconciler::findCopy(Pair& pair) {
  CO_TRY(namespaces_.require(pair.name.inNamespace));
  const ObjectName onHost = context_.names.onHost(pair.name);
  const bool mayBeNew = pair.isTrial() ? pair.before.is_null() : translation_.mayBeNew(pair.object);
  if (mayBeNew && !context_.inventory.hasHeardOf({objectType_, onHost})) co_return {};
  CO_TRY_ASSIGN(pair.copy, co_await context_.host.read(kindOf(objectType_), onHost));
  if (pair.copy.is_null()) co_return {};
  const auto owner = context_.names.ownerOf(pair.copy);
  if (owner ? owner->name == pair.name : translation_.mayTakeOver(pair)) co_return {};
  pair.copy = nullptr;
  // It does not say whose, since the reader may have no rights in that namespace.
  co_return fail(Fault::Conflict, "its name on the host is another {}'s; give it another name",
                 nameOf(objectType_));
}

Task<Result<>> Reconciler::copyDown(Pair& pair, bool mayRelax) {
  if (pair.copy.is_null()) CO_TRY(checkRoom(pair));
  json::Value draft = draftOfCopy(context_.names, context_.settings, pair.object, pair.copy);
  CO_TRY(co_await translation_.translate(pair, draft));
  if (draft != pair.copy) CO_TRY(co_await writeCopy(pair, std::move(draft), mayRelax));
  if (const auto keys = annotationsLeftOut(context_.settings, pair.object); !keys.empty()) {
    context_.recorder.warn(pair.object, "SyncPartial",
                           "these annotations are left out on the host, unless its operator gives "
                           "--allow-annotation: " +
                               joinWith(keys, ", "));
  }
  co_return {};
}

Task<Result<>> Reconciler::writeCopy(Pair& pair, json::Value draft, bool mayRelax) {
  const ObjectKey onHost{objectType_, kube::nameOf(draft)};
  if (pair.stage != Pair::Stage::Template) CO_TRY(context_.ledger.check(onHost, draft));
  if (pair.stage <= Pair::Stage::Admission) context_.ledger.promise(onHost, draft);
  ClusterClient& host = pair.isTrial() ? context_.trial : context_.host;
  auto written = co_await host.write(kindOf(objectType_), pair.copy, draft);
  if (!written && mayRelax && translation_.relax(pair, written.error(), draft)) {
    written = co_await host.write(kindOf(objectType_), pair.copy, std::move(draft));
  }
  // In a trial, that is the copy of an earlier object with its name, or one that has just changed.
  if (!written && pair.isTrial() && written.error().fault == Fault::Conflict) co_return {};
  if (!written) {
    context_.ledger.withdraw(onHost);
    Error error = written.error();
    error.message = context_.names.inTenantsWords(pair.name, error.message);
    co_return error.within("on the host");
  }
  pair.copy = *std::move(written);
  co_return {};
}

Result<> Reconciler::checkRoom(const Pair& pair) {
  if (context_.inventory.isHeldByRival({objectType_, pair.name})) {
    return context_.collision(pair.object,
                              "a pod in another namespace refers to the name that it would have "
                              "on the host; give it another name");
  }
  if (context_.inventory.countOnHost(objectType_) < context_.settings.mostObjects ||
      pair.stage == Pair::Stage::Template)
    return {};
  return fail(Fault::Forbidden, "the host has {} {} of this tenant already, which is its limit",
              context_.settings.mostObjects, kindOf(objectType_).plural);
}

Task<Result<>> Reconciler::removeOrphan(const ObjectName& name, json::Value copy) {
  const auto owner = context_.names.ownerOf(copy);
  if (!owner || owner->name != name || translation_.isOnHold(name)) co_return {};
  if (context_.queue.isWaiting({objectType_, name}))
    co_return {};  // Its object may have come since.
  co_return co_await translation_.dispose(kindOf(objectType_), std::move(copy));
}

void Reconciler::tell(const Pair& pair, const Error& error) {
  if (error.fault == Fault::Forbidden || error.fault == Fault::Invalid) {
    context_.recorder.warn(pair.object, "SyncRefused", error.message);
  } else if (error.fault != Fault::Conflict && context_.queue.isStuck({objectType_, pair.name})) {
    context_.recorder.warn(pair.object, "SyncDelayed", error.message);
  }
}

}  // namespace postern::tenant::sync
