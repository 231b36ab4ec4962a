// PersistentVolumeClaims. The host binds the copy, and the tenant sees a stand-in for its volume.
// A copy holds data, so it is deleted only on the tenant's word, and never for a claim's absence.

#include "base/json_edit.h"
#include "base/log.h"
#include "tenant/kept_claims.h"
#include "tenant/sync/imports.h"
#include "tenant/sync/kinds/volumes.h"
#include "tenant/sync/metadata.h"
#include "tenant/sync/translation.h"

namespace postern::tenant::sync {
namespace {

constexpr std::string_view kBindCompleted = "pv.kubernetes.io/bind-completed";
constexpr std::string_view kAttributesClass = "/spec/volumeAttributesClassName";

// Whether a new claim can have the volume of an earlier one with its name.
Result<> checkFitsKept(const Pair& pair) {
  for (const std::string field : {"volumeName", "storageClassName", "volumeMode", "accessModes",
                                  "selector", "dataSource", "dataSourceRef"}) {
    const json::Value& wanted = json::at(pair.object, "/spec/" + field);
    const json::Value& kept = json::at(pair.copy, "/spec/" + field);
    if (wanted.is_null() || wanted == kept) continue;
    return fail(Fault::Forbidden,
                "the host has kept the data of an earlier claim with this name, whose spec.{} is "
                "{}; make this claim again to match, or use another name",
                field, json::serialize(kept));
  }
  return {};
}

// As in any cluster, a retained volume goes to no new claim until the tenant says so.
Task<Result<>> checkMayHaveKept(ClusterClient& tenant, const Pair& pair) {
  if (kube::annotationOf(pair.copy, tenant::kKeptAnnotation) != tenant::kKeptAsRetained)
    co_return {};
  const std::string name = json::text(pair.copy, "/spec/volumeName");
  if (json::text(pair.object, "/spec/volumeName") == name) co_return {};
  CO_TRY_ASSIGN(const json::Value volume, co_await findVolume(tenant, pair.copy));
  if (isAvailableTo(volume, pair.name)) co_return {};
  co_return fail(Fault::Forbidden,
                 "the retained volume {} of a deleted claim still has this name on the host; for "
                 "its data, set this claim's spec.volumeName to it; for an empty volume, use "
                 "another name, or give that data up by setting the volume's policy to Delete",
                 name);
}

Result<> vetNewClaim(const json::Value& claim) {
  if (!kube::annotationOf(claim, kBindCompleted).empty())
    return fail(Fault::Forbidden, "its volume on the host is gone; make a new claim");
  // Each would let the tenant choose among volumes and snapshots that are not its own.
  for (const std::string field : {"volumeName", "selector", "dataSource", "dataSourceRef"}) {
    if (!json::at(claim, "/spec/" + field).is_null())
      return fail(Fault::Forbidden, "spec.{} is refused: the host chooses the volume", field);
  }
  return {};
}

// The annotation comes first. An empty class would take any of the host's volumes that has none.
Result<> vetStorageClass(const Context& context, const json::Value& claim) {
  const json::Value& annotated =
      json::at(claim, "/metadata/annotations/volume.beta.kubernetes.io~1storage-class");
  const json::Value& named =
      annotated.is_null() ? json::at(claim, "/spec/storageClassName") : annotated;
  TRY(chooseClass(context, kStorageClassType, named == "" ? "\"\"" : json::text(named, "")));
  return {};
}

std::string uidOfClaim(const json::Value& copy) {
  return kube::annotationOf(copy, tenant::kUidAnnotation);
}

class Claims final : public Translation {
 public:
  using Translation::Translation;

  // That is how a tenant that has lost its etcd gets its data back.
  [[nodiscard]] bool mayTakeOver(const Pair& pair) const override {
    return context().names.ownerOf(pair.copy).has_value();
  }

  Task<Result<bool>> settle(Pair& pair) override {
    if (pair.copy.is_null() || uidOfClaim(pair.copy) == uidOf(pair.object)) co_return false;
    // The watch has yet to say what became of the earlier claim. Each of these brings us back.
    if (context().inventory.uidInTenant({kClaimType, pair.name}) != uidOf(pair.object))
      co_return true;
    if (isGoing(pair.copy)) co_return true;
    const json::Value before = pair.copy;
    CO_TRY_ASSIGN(pair.copy, co_await removeOrKeep(before));
    if (pair.copy.is_null() || isGoing(pair.object)) co_return true;
    CO_TRY(co_await checkMayHaveKept(context().tenant, pair));
    CO_TRY(checkFitsKept(pair));
    co_return false;
  }

  Task<Result<>> translate(const Pair& pair, json::Value& draft) override {
    if (pair.copy.is_null()) {
      CO_TRY(vetNewClaim(pair.object));
      co_return vetStorageClass(context(), pair.object);
    }
    CO_TRY_ASSIGN(const json::Value volume, co_await findVolume(context().tenant, pair.copy));
    noteReclaimPolicy(volume, draft);
    annotate(draft, tenant::kKeptAnnotation, "");
    annotate(draft, tenant::kKeptAtAnnotation, "");
    json::copy(pair.copy, draft, {"/spec"});
    if (uidOfClaim(pair.copy) != uidOf(pair.object)) {
      context().recorder.warn(pair.object, "VolumeReused",
                              "it has the volume, and the data, that the host kept from an "
                              "earlier claim with this name");
      co_return {};  // Its size follows next, so that a refusal of that does not stop its pods.
    }
    json::copy(pair.object, draft, {"/spec/resources/requests/storage"});
    // Kubernetes lets no claim give up a class that its volume has taken.
    if (!json::at(pair.object, kAttributesClass).is_null() ||
        json::at(pair.copy, "/status/currentVolumeAttributesClassName").is_null())
      json::copy(pair.object, draft, {kAttributesClass});
    co_return {};
  }

  Task<Result<>> reflect(Pair& pair) override {
    if (uidOfClaim(pair.copy) != uidOf(pair.object)) co_return {};
    ClusterClient& tenant = context().tenant;
    json::Value wanted = pair.object;
    if (json::text(pair.copy, "/status/phase") == "Bound") {
      CO_TRY(co_await showVolume(tenant, pair.object, pair.copy));
      json::copy(pair.copy, wanted, {"/spec/volumeName"});
      annotate(wanted, kBindCompleted, "yes");
    }
    if (json::at(wanted, "/spec/storageClassName").is_null())
      json::copy(pair.copy, wanted, {"/spec/storageClassName"});
    CO_TRY_ASSIGN(pair.object, co_await tenant.update(kube::kClaims, pair.object, wanted));
    CO_TRY(co_await reflectStatus(kube::kClaims, pair));
    // An API server that lacks the feature drops the field, and says nothing.
    if (pair.isInLine && !json::text(pair.object, kAttributesClass).empty() &&
        json::at(pair.copy, kAttributesClass).is_null()) {
      context().recorder.warn(pair.object, "SyncRefused",
                              "spec.volumeAttributesClassName has no effect: the host does not "
                              "have that feature");
    }
    co_return {};
  }

  Task<Result<>> dispose(kube::Kind /*kind*/, json::Value copy) override {
    // As in `settle`.
    const ObjectKey objectKey{kClaimType, context().names.ownerOf(copy).value().name};
    if (isGoing(copy) || !context().inventory.uidInTenant(objectKey).empty()) co_return {};
    CO_TRY(co_await removeOrKeep(std::move(copy)));
    co_return {};
  }

 private:
  // For a copy whose claim the tenant no longer has. Gives it as it is kept, or null.
  Task<Result<json::Value>> removeOrKeep(json::Value copy) {
    Context& all = context();
    CO_TRY_ASSIGN(json::Value volume, co_await findVolume(all.tenant, copy));
    const std::string uid = uidOfClaim(copy);
    const bool wasKept = !kube::annotationOf(copy, tenant::kKeptAnnotation).empty();
    // From here on the released volume records the deletion, also over a restart.
    const bool wasDeleted = isReleasedFrom(volume, uid) ||
                            (!wasKept && all.deletedClaims.find(uid, Clock::now()) != nullptr);
    // Kubernetes lets nobody delete a volume that is bound.
    if (!volume.is_null() && (wasDeleted || json::text(volume, "/status/phase") == "Bound")) {
      CO_TRY_ASSIGN(
          volume, co_await setVolumePhase(all.tenant, volume, wasDeleted ? "Released" : "Failed"));
    }
    json::Value kept = copy;
    noteReclaimPolicy(volume, kept);
    if (wasDeleted && kube::annotationOf(kept, tenant::kReclaimAnnotation).empty()) {
      if (!volume.is_null()) CO_TRY(co_await all.tenant.remove(kube::kVolumes, std::move(volume)));
      CO_TRY(co_await all.host.remove(kube::kClaims, std::move(copy)));
      co_return json::Value();
    }
    if (!wasKept) {
      log::warning("keeping the host's claim {}: {}", kube::nameOf(copy).text(),
                   wasDeleted ? "its volume is set to Retain"
                              : "the tenant no longer has it, but was not seen to delete it");
      annotate(kept, tenant::kKeptAnnotation,
               wasDeleted ? tenant::kKeptAsRetained : tenant::kKeptAsMissing);
      annotate(kept, tenant::kKeptAtAnnotation, formatTime(wallNow()));
    }
    co_return co_await all.host.update(kube::kClaims, std::move(copy), std::move(kept));
  }
};

}  // namespace

std::unique_ptr<Translation> translationOfClaims(Context& context) {
  return std::make_unique<Claims>(context);
}

}  // namespace postern::tenant::sync
