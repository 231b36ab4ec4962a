#include "tenant/sync/pod/references.h"

#include "base/json_edit.h"

namespace postern::tenant::sync {
namespace {

using Place = std::pair<ObjectType, std::string_view>;

constexpr std::array<Place, 4> kPlacesInContainer{{
    {kConfigMapType, "/env/*/valueFrom/configMapKeyRef/name"},
    {kConfigMapType, "/envFrom/*/configMapRef/name"},
    {kSecretType, "/env/*/valueFrom/secretKeyRef/name"},
    {kSecretType, "/envFrom/*/secretRef/name"},
}};

constexpr std::array<Place, 15> kPlacesInSpec{{
    {kClaimType, "/volumes/*/persistentVolumeClaim/claimName"},
    {kConfigMapType, "/volumes/*/configMap/name"},
    {kConfigMapType, "/volumes/*/projected/sources/*/configMap/name"},
    {kSecretType, "/imagePullSecrets/*/name"},
    {kSecretType, "/volumes/*/secret/secretName"},
    {kSecretType, "/volumes/*/projected/sources/*/secret/name"},
    {kSecretType, "/volumes/*/csi/nodePublishSecretRef/name"},
    {kSecretType, "/volumes/*/azureFile/secretName"},
    {kSecretType, "/volumes/*/cephfs/secretRef/name"},
    {kSecretType, "/volumes/*/cinder/secretRef/name"},
    {kSecretType, "/volumes/*/flexVolume/secretRef/name"},
    {kSecretType, "/volumes/*/iscsi/secretRef/name"},
    {kSecretType, "/volumes/*/rbd/secretRef/name"},
    {kSecretType, "/volumes/*/scaleIO/secretRef/name"},
    {kSecretType, "/volumes/*/storageos/secretRef/name"},
}};

}  // namespace

void forEachReference(json::Value& spec,
                      const std::function<void(ObjectType, json::Value&)>& visit) {
  const auto search = [&](json::Value& within, const Place& place) {
    json::forEach(within, place.second, [&](json::Value& name) {
      if (name.is_string() && !name.get_string().empty()) visit(place.first, name);
    });
  };
  for (const Place& place : kPlacesInSpec) search(spec, place);
  forEachContainer(spec, [&](json::Value& container) {
    for (const Place& place : kPlacesInContainer) search(container, place);
  });
}

std::set<ObjectKey> referencesOf(const json::Value& pod) {
  const ObjectName name = kube::nameOf(pod);
  json::Value spec = json::at(pod, "/spec");
  nameEphemeralClaims(spec, name.name);
  std::set<ObjectKey> references;
  forEachReference(spec, [&](ObjectType objectType, const json::Value& other) {
    references.insert({objectType, {name.inNamespace, json::text(other, "")}});
  });
  return references;
}

void forEachContainer(json::Value& spec, const std::function<void(json::Value&)>& visit) {
  for (const auto* pattern : {"/initContainers/*", "/containers/*", "/ephemeralContainers/*"})
    json::forEach(spec, pattern, visit);
}

void nameEphemeralClaims(json::Value& spec, const std::string& pod) {
  json::forEach(spec, "/volumes/*", [&](json::Value& volume) {
    if (json::at(volume, "/ephemeral").is_null()) return;
    json::remove(volume, {"/ephemeral"});
    json::put(volume, "/persistentVolumeClaim/claimName",
              json::Value(pod + "-" + json::text(volume, "/name")));
  });
}

}  // namespace postern::tenant::sync
