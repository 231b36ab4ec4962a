#include "tenant/sync/pod/references.h"

#include "base/json_edit.h"

namespace postern::tenant::sync {
namespace {

using Place = std::pair<Topic, std::string_view>;

constexpr std::array<Place, 4> kPlacesInContainer{{
    {Topic::ConfigMap, "/env/*/valueFrom/configMapKeyRef/name"},
    {Topic::ConfigMap, "/envFrom/*/configMapRef/name"},
    {Topic::Secret, "/env/*/valueFrom/secretKeyRef/name"},
    {Topic::Secret, "/envFrom/*/secretRef/name"},
}};

constexpr std::array<Place, 15> kPlacesInSpec{{
    {Topic::Claim, "/volumes/*/persistentVolumeClaim/claimName"},
    {Topic::ConfigMap, "/volumes/*/configMap/name"},
    {Topic::ConfigMap, "/volumes/*/projected/sources/*/configMap/name"},
    {Topic::Secret, "/imagePullSecrets/*/name"},
    {Topic::Secret, "/volumes/*/secret/secretName"},
    {Topic::Secret, "/volumes/*/projected/sources/*/secret/name"},
    {Topic::Secret, "/volumes/*/csi/nodePublishSecretRef/name"},
    {Topic::Secret, "/volumes/*/azureFile/secretName"},
    {Topic::Secret, "/volumes/*/cephfs/secretRef/name"},
    {Topic::Secret, "/volumes/*/cinder/secretRef/name"},
    {Topic::Secret, "/volumes/*/flexVolume/secretRef/name"},
    {Topic::Secret, "/volumes/*/iscsi/secretRef/name"},
    {Topic::Secret, "/volumes/*/rbd/secretRef/name"},
    {Topic::Secret, "/volumes/*/scaleIO/secretRef/name"},
    {Topic::Secret, "/volumes/*/storageos/secretRef/name"},
}};

}  // namespace

void forEachReference(json::Value& spec, const std::function<void(Topic, json::Value&)>& visit) {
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

std::set<Subject> referencesOf(const json::Value& pod) {
  const ObjectName name = kube::nameOf(pod);
  json::Value spec = json::at(pod, "/spec");
  nameEphemeralClaims(spec, name.name);
  std::set<Subject> references;
  forEachReference(spec, [&](Topic topic, const json::Value& other) {
    references.insert({topic, {name.inNamespace, json::text(other, "")}});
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
