#include "tenant/sync/pod/reference_checks.h"

#include "tenant/sync/pod/references.h"

namespace postern::tenant::sync {
namespace {

std::unexpected<Error> takenName(Context& context, const json::Value& pod, const ObjectKey& used) {
  return context.collision(
      pod, fmt::format("the name of its {} {} is another's on the host; give that another name",
                       nameOf(used.objectType), used.name.name));
}

Result<> checkReference(Context& context, const json::Value& pod, const ObjectKey& used) {
  const Inventory& inventory = context.inventory;
  if (!inventory.isUsed(used)) return fail(Fault::Unavailable, "the watch has not shown it yet");
  const auto* copy = inventory.findOnHost({used.objectType, context.names.onHost(used.name)});
  const std::string uid = inventory.uidInTenant(used);
  if (copy != nullptr ? !inventory.hasCopyOf(used) : uid.empty() && inventory.hasRival(used))
    return takenName(context, pod, used);
  if (copy != nullptr && copy->owner->uid == uid) return {};
  // Of a missing ConfigMap or Secret the kubelet says what it would in any cluster.
  if (copy == nullptr && uid.empty() && used.objectType != kClaimType) return {};
  return fail(Fault::Unavailable, "its {} {} {}", nameOf(used.objectType), used.name.name,
              uid.empty() ? "does not exist" : "is not on the host yet");
}

// As a scheduler would. On the host the pod would pin a claim that is doomed, and lose its data at
// its next start.
Task<Result<>> checkClaims(Context& context, const json::Value& pod) {
  const ObjectName name = kube::nameOf(pod);
  for (const json::Value& volume : json::items(pod, "/spec/volumes")) {
    const bool isEphemeral = !json::at(volume, "/ephemeral").is_null();
    const std::string claim = isEphemeral ? name.name + "-" + json::text(volume, "/name")
                                          : json::text(volume, "/persistentVolumeClaim/claimName");
    if (claim.empty()) continue;
    const ObjectKey used{kClaimType, {name.inNamespace, claim}};
    CO_TRY_ASSIGN(const json::Value object, co_await context.tenant.read(kube::kClaims, used.name));
    const bool isOthers =
        isEphemeral && json::text(object, "/metadata/ownerReferences/0/uid") != uidOf(pod);
    std::string_view problem;
    if (uidOf(object) != context.inventory.uidInTenant(used)) problem = "has only just changed";
    if (isOthers) problem = "was not made for this pod";
    if (isGoing(object)) problem = "is being deleted";
    if (object.is_null()) problem = "does not exist";
    if (!problem.empty())
      co_return fail(Fault::Unavailable, "its PersistentVolumeClaim {} {}", claim, problem);
  }
  co_return {};
}

}  // namespace

Task<Result<>> secureReferences(Context& context, const json::Value& pod) {
  CO_TRY(co_await checkClaims(context, pod));
  if (context.inventory.uidInTenant({kPodType, kube::nameOf(pod)}) != uidOf(pod))
    co_return fail(Fault::Unavailable, "the watch has not shown it yet");
  for (const ObjectKey& used : referencesOf(pod)) CO_TRY(checkReference(context, pod, used));
  context.inventory.holdNamesFor(kube::nameOf(pod));
  co_return {};
}

Result<> checkNoIntruder(Context& context, const json::Value& pod) {
  for (const ObjectKey& used : referencesOf(pod)) {
    const auto* found =
        context.inventory.findOnHost({used.objectType, context.names.onHost(used.name)});
    if (found != nullptr && !found->owner) return takenName(context, pod, used);
  }
  return {};
}

}  // namespace postern::tenant::sync
