#include "tenant/sync/namespaces.h"

#include "tenant/sync/events.h"
#include "tenant/workload_namespace.h"

namespace postern::tenant::sync {
namespace {

constexpr Duration kTimeToFollowExisting = 30s;
constexpr Duration kTimeForNamespace = 10s;

}  // namespace

Task<> Namespaces::start() {
  const tenant::TenantSpec& tenantSpec = context_.tenantSpec;
  if (!tenantSpec.isMultiNamespace) {
    if (tenantSpec.hasAllRights()) {
      ofNamespaces_.start(context_.host.api(), kube::kNamespaces.pathIn(""),
                          std::bind_front(&Namespaces::noteUid, this),
                          withName(tenantSpec.hostNamespace));
    }
    follow(tenantSpec.hostNamespace);
    co_await ofNamespaces_.untilListed();
    co_return co_await followed_.at(tenantSpec.hostNamespace).untilListed();
  }
  ofNamespaces_.start(
      context_.host.api(), kube::kNamespaces.pathIn(""),
      [this](const ObjectName& name, const json::Value* object) {
        noteUid(name, object);
        note(name.name, object);
      },
      withLabels(fmt::format("{}={}", tenant::kTenantLabel, tenantSpec.name)));
  co_await ofNamespaces_.untilListed();
  co_await race(followExisting(), sleepFor(kTimeToFollowExisting));
}

Task<> Namespaces::followExisting() {
  // The queue has each of them too, and says what fails.
  for (const auto& each : std::map(owners_)) std::ignore = co_await reconcile(each.second);
  while (!checkCurrent()) co_await sleepFor(20ms);
}

void Namespaces::noteUid(const ObjectName& name, const json::Value* object) {
  context_.uidsOfHostNamespaces.erase(name.name);
  if (object != nullptr) context_.uidsOfHostNamespaces[name.name] = uidOf(*object);
}

void Namespaces::note(const std::string& hostNamespace, const json::Value* object) {
  if (const auto before = owners_.extract(hostNamespace))
    context_.queue.add({kNamespaceType, {"", before.mapped()}});
  const auto owner = object != nullptr ? context_.names.ownerOf(*object) : std::nullopt;
  if (owner) {
    owners_[hostNamespace] = owner->name.name;
    if (!isGoing(*object)) needed_.insert(owner->name.name);
    context_.queue.add({kNamespaceType, owner->name});
    if (!isGoing(*object)) return;
  }
  followed_.erase(hostNamespace);
  for (const ObjectKey& copy : context_.inventory.inHostNamespace(hostNamespace))
    noteCopy(copy.objectType, copy.name, nullptr);
}

// In multi-namespace mode, a namespace's first copy waits for the namespace.
Task<Result<>> Namespaces::await(std::string inNamespace) {
  for (const auto until = Clock::now() + kTimeForNamespace;; co_await sleepFor(20ms)) {
    const Result<> ready = require(inNamespace);
    if (ready || ready.error().fault != Fault::Unavailable || Clock::now() > until) co_return ready;
  }
}

Result<> Namespaces::require(const std::string& inNamespace) {
  if (!context_.tenantSpec.isMultiNamespace) return {};
  const std::string hostNamespace = context_.names.hostNamespaceOf(inNamespace);
  const auto owner = owners_.find(hostNamespace);
  if (owner != owners_.end() && owner->second != inNamespace) {
    return fail(Fault::Conflict,
                "its namespace's name on the host is another namespace's; use another");
  }
  const auto watches = followed_.find(hostNamespace);
  if (owner != owners_.end() && watches != followed_.end() && watches->second.areListed())
    return {};
  const size_t most = context_.settings.mostNamespaces;
  if (owner == owners_.end() && !needed_.contains(inNamespace) && needed_.size() >= most) {
    return fail(Fault::Forbidden,
                "the host has {} namespaces of this tenant already, which is its limit", most);
  }
  if (needed_.insert(inNamespace).second) context_.queue.add({kNamespaceType, {"", inNamespace}});
  return fail(Fault::Unavailable, "its namespace is not ready on the host yet");
}

Task<Result<>> Namespaces::reconcile(std::string name) {
  const std::string hostNamespace = context_.names.hostNamespaceOf(name);
  if (!needed_.contains(name) && !owners_.contains(hostNamespace)) co_return {};
  CO_TRY_ASSIGN(const json::Value object,
                co_await context_.tenant.read(kube::kNamespaces, {"", name}));
  CO_TRY_ASSIGN(json::Value copy,
                co_await context_.host.read(kube::kNamespaces, {"", hostNamespace}));
  const auto owner = context_.names.ownerOf(copy);
  const bool isOwn = owner && owner->name.name == name;
  if (object.is_null() && (!isOwn || isGoing(copy))) {
    needed_.erase(name);
    co_return {};
  }
  if (!copy.is_null() && !isOwn)
    co_return context_.collision(object, "its name on the host is another namespace's");
  if (isGoing(copy)) co_return {};  // Its end brings us back.
  // Only once: a later `tenant init` may have set stricter limits than this process knows.
  if (copy.is_null() || !followed_.contains(hostNamespace)) {
    const auto fenced = co_await tenant::prepareNamespace(context_.host.api(), context_.tenantSpec,
                                                          hostNamespace, name);
    if (!fenced) co_return fenced.error().within("making its namespace on the host");
    follow(hostNamespace);
  }
  if (!object.is_null()) co_return {};
  // They would go with it. Each is deleted, or kept, by its own job.
  CO_TRY_ASSIGN(const bool hasClaims, co_await holdsClaims(hostNamespace));
  if (hasClaims || context_.queue.isWaiting({kNamespaceType, {"", name}})) co_return {};
  co_return co_await context_.host.remove(kube::kNamespaces, std::move(copy));
}

Task<Result<bool>> Namespaces::holdsClaims(std::string hostNamespace) {
  bool holds = false;
  const auto note = [&](const json::Value& claim) { holds = holds || !isGoing(claim); };
  CO_TRY(co_await kube::forEachObject(context_.host.api(), kube::kClaims.pathIn(hostNamespace), "",
                                      note));
  co_return holds;
}

// A namespace that waits only for its claims may be able to go. The pause gathers many changes.
void Namespaces::noteClaimChange(const std::string& hostNamespace) {
  const auto owner = owners_.find(hostNamespace);
  if (owner == owners_.end()) return;
  const ObjectKey objectKey{kNamespaceType, {"", owner->second}};
  if (context_.inventory.uidInTenant(objectKey).empty()) context_.queue.addAfter(objectKey, 1s);
}

void Namespaces::noteCopy(ObjectType objectType, const ObjectName& name,
                          const json::Value* object) {
  context_.inventory.noteOnHost({objectType, name}, object);
  if (context_.ledger.note({objectType, name}, object)) context_.queue.addAfter(quotaReport(), 1s);
  if (objectType == kClaimType) noteClaimChange(name.inNamespace);
}

void Namespaces::follow(const std::string& hostNamespace) {
  const auto [entry, isNew] = followed_.try_emplace(hostNamespace);
  if (!isNew) return;
  for (const ObjectType objectType : context_.types.copied()) {
    kube::Watch& watch = entry->second.start(
        context_.host.api(), kindOf(objectType).pathIn(hostNamespace),
        std::bind_front(&Namespaces::noteCopy, this, objectType), watchQueryOf(objectType));
    if (isExtra(objectType)) watch.makeOptional();
  }
  entry->second.start(context_.host.api(), kube::kEvents.pathIn(hostNamespace),
                      [this](const ObjectName& /*name*/, const json::Value* event) {
                        if (event != nullptr) noteHostEvent(context_, *event);
                      });
}

Result<> Namespaces::checkCurrent() const {
  TRY(ofNamespaces_.checkCurrent());
  for (const auto& each : followed_) TRY(each.second.checkCurrent());
  return {};
}

}  // namespace postern::tenant::sync
