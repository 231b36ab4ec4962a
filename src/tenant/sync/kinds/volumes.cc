#include "tenant/sync/kinds/volumes.h"

#include "base/json_edit.h"
#include "tenant/kept_claims.h"
#include "tenant/sync/metadata.h"

namespace postern::tenant::sync {
namespace {

constexpr std::string_view kFakeVolumeLabel = "vcluster.loft.sh/fake-pv";

constexpr std::string_view kVolumeForm = R"({
  "apiVersion": "v1", "kind": "PersistentVolume",
  "metadata": {"name": "$name", "labels": {"vcluster.loft.sh/fake-pv": "true"}},
  "spec": {"csi": {"driver": "on-the-host.postern", "volumeHandle": "$name"},
           "persistentVolumeReclaimPolicy": "$policy"}})";

bool isStandIn(const json::Value& volume) {
  return kube::labelOf(volume, kFakeVolumeLabel) == "true";
}

}  // namespace

Task<Result<json::Value>> findVolume(ClusterClient& tenant, const json::Value& copy) {
  const std::string name = json::text(copy, "/spec/volumeName");
  if (name.empty()) co_return json::Value();
  CO_TRY_ASSIGN(json::Value volume, co_await tenant.read(kube::kVolumes, {"", name}));
  if (!isStandIn(volume)) co_return json::Value();
  co_return volume;
}

Task<Result<>> showVolume(ClusterClient& tenant, const json::Value& claim,
                          const json::Value& copy) {
  const std::string name = json::text(copy, "/spec/volumeName");
  CO_TRY_ASSIGN(const json::Value present, co_await tenant.read(kube::kVolumes, {"", name}));
  if (!present.is_null() && !isStandIn(present)) co_return {};
  json::Value volume = present;
  if (volume.is_null()) {
    const bool retains = !kube::annotationOf(copy, tenant::kReclaimAnnotation).empty();
    volume =
        json::filledIn(kVolumeForm, {{"name", name}, {"policy", retains ? "Retain" : "Delete"}});
  }
  json::copy(copy, volume, {"/spec/accessModes", "/spec/volumeMode"});
  if (!json::text(copy, "/spec/storageClassName").empty())
    json::copy(copy, volume, {"/spec/storageClassName"});
  json::put(volume, "/spec/capacity", json::at(copy, "/status/capacity"));
  const ObjectName claimName = kube::nameOf(claim);
  json::put(volume, "/spec/claimRef",
            json::Object{{"apiVersion", "v1"},
                         {"kind", kube::kClaims.name},
                         {"namespace", claimName.inNamespace},
                         {"name", claimName.name},
                         {"uid", uidOf(claim)}});
  CO_TRY_ASSIGN(volume, co_await tenant.write(kube::kVolumes, present, volume));
  CO_TRY(co_await setVolumePhase(tenant, std::move(volume), "Bound"));
  co_return {};
}

Task<Result<json::Value>> setVolumePhase(ClusterClient& tenant, json::Value volume,
                                         std::string_view phase) {
  json::Value wanted = volume;
  json::put(wanted, "/status/phase", json::Value(phase));
  return tenant.update(kube::kVolumes, std::move(volume), std::move(wanted), "status");
}

ObjectName claimOfVolume(const json::Value& volume) {
  return {json::text(volume, "/spec/claimRef/namespace"),
          json::text(volume, "/spec/claimRef/name")};
}

bool isReleasedFrom(const json::Value& volume, const std::string& claimUid) {
  return json::text(volume, "/status/phase") == "Released" &&
         json::text(volume, "/spec/claimRef/uid") == claimUid;
}

bool isAvailableTo(const json::Value& volume, const ObjectName& claim) {
  if (volume.is_null() || !json::text(volume, "/spec/claimRef/uid").empty()) return false;
  const ObjectName reservedFor = claimOfVolume(volume);
  return reservedFor.name.empty() || reservedFor == claim;
}

void noteReclaimPolicy(const json::Value& volume, json::Value& copy) {
  if (volume.is_null()) return;
  const bool retains = json::text(volume, "/spec/persistentVolumeReclaimPolicy") == "Retain";
  annotate(copy, tenant::kReclaimAnnotation, retains ? "Retain" : "");
}

}  // namespace postern::tenant::sync
