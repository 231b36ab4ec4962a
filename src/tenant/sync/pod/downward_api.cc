#include "tenant/sync/pod/downward_api.h"

#include <algorithm>
#include <optional>

#include "base/crypto.h"
#include "base/json_edit.h"
#include "base/text.h"
#include "tenant/sync/metadata.h"
#include "tenant/sync/pod/references.h"

namespace postern::tenant::sync {
namespace {

constexpr std::string_view kAccountAnnotation = "vcluster.loft.sh/service-account-name";
constexpr std::string_view kAllLabels = "vcluster.loft.sh/labels";
constexpr std::string_view kAllAnnotations = "vcluster.loft.sh/annotations";

constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kAnnotationForField{{
    {"metadata.name", tenant::kNameAnnotation},
    {"metadata.namespace", tenant::kNamespaceAnnotation},
    {"metadata.uid", tenant::kUidAnnotation},
    {"metadata.labels", kAllLabels},
    {"metadata.annotations", kAllAnnotations},
    {"spec.serviceAccountName", kAccountAnnotation},
}};

void forEachFieldPath(json::Value& spec, const std::function<void(json::Value&)>& visit) {
  json::forEach(spec, "/volumes/*/downwardAPI/items/*/fieldRef/fieldPath", visit);
  json::forEach(spec, "/volumes/*/projected/sources/*/downwardAPI/items/*/fieldRef/fieldPath",
                visit);
  forEachContainer(spec, [&](json::Value& container) {
    json::forEach(container, "/env/*/valueFrom/fieldRef/fieldPath", visit);
  });
}

// Of a path such as metadata.labels['KEY'].
std::optional<std::string> keyInPath(const json::Value& path, std::string_view map) {
  const std::string field = json::text(path, "");
  const std::string start = fmt::format("metadata.{}['", map);
  if (!field.starts_with(start) || field.size() <= start.size() + 2) return std::nullopt;
  return field.substr(start.size(), field.size() - start.size() - 2);
}

// Where the copy holds an annotation for its pod to read, out of sight of the host's controllers.
std::string privateKeyOf(const std::string& annotation) {
  return "postern/annotation-" + sha256(annotation).substr(0, 16);
}

// As the kubelet writes a whole map to a file.
std::string asLines(const kube::Labels& entries) {
  std::vector<std::string> lines;
  lines.reserve(entries.size());
  for (const auto& [key, value] : entries)
    lines.push_back(key + "=" + json::serialize(json::Value(value)));
  return joinWith(lines, "\n");
}

}  // namespace

void redirectDownwardApi(json::Value& spec, const kube::Labels& labels,
                         const tenant::Names& names) {
  forEachFieldPath(spec, [&](json::Value& path) {
    if (const auto key = keyInPath(path, "annotations")) {
      path = fmt::format("metadata.annotations['{}']", privateKeyOf(*key));
    } else if (const auto label = keyInPath(path, "labels")) {
      const bool isHosts =
          std::ranges::count(kTopologyLabels, *label) > 0 && !labels.contains(*label);
      if (!isHosts) path = fmt::format("metadata.labels['{}']", names.labelKey(*label));
    }
    for (const auto& [known, annotation] : kAnnotationForField) {
      if (json::text(path, "") == known)
        path = fmt::format("metadata.annotations['{}']", annotation);
    }
  });
}

void annotateForDownwardApi(const json::Value& pod, json::Value& copy) {
  annotate(copy, kAccountAnnotation, json::text(pod, "/spec/serviceAccountName"));
  for (const std::string& key : keysReadBy(pod, "annotations"))
    annotate(copy, privateKeyOf(key), kube::annotationOf(pod, key));
  json::Value spec = json::Object{{"volumes", json::at(pod, "/spec/volumes")}};
  forEachFieldPath(spec, [&](const json::Value& path) {
    if (path == "metadata.labels")
      annotate(copy, kAllLabels, asLines(kube::labelsAt(pod, "/metadata/labels")));
    if (path == "metadata.annotations")
      annotate(copy, kAllAnnotations, asLines(kube::labelsAt(pod, "/metadata/annotations")));
  });
}

std::set<std::string> keysReadBy(const json::Value& pod, std::string_view map) {
  std::set<std::string> keys;
  json::Value spec = json::at(pod, "/spec");
  forEachFieldPath(spec, [&](const json::Value& path) {
    if (const auto key = keyInPath(path, map)) keys.insert(*key);
  });
  return keys;
}

}  // namespace postern::tenant::sync
