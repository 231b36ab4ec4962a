#include "tenant/sync/metadata.h"

#include "base/json_edit.h"
#include "base/text.h"
#include "tenant/sync/allowed_keys.h"
#include "tenant/sync/imports.h"
#include "tenant/sync/pod/downward_api.h"

namespace postern::tenant::sync {
namespace {

constexpr std::string_view kCopiedLabels = "vcluster.loft.sh/managed-labels";
constexpr std::string_view kCopiedAnnotations = "vcluster.loft.sh/managed-annotations";

// A pod's spec cannot change, so what its copy was given and reads by name has to stay.
std::set<std::string> keysInUse(const json::Value& copy, std::string_view map,
                                std::string_view listedIn) {
  const std::set<std::string> read = keysReadBy(copy, map);
  const std::string listed = kube::annotationOf(copy, listedIn);
  std::set<std::string> keys;
  for (const std::string_view key : splitList(listed, '\n')) {
    if (read.contains(std::string(key))) keys.emplace(key);
  }
  return keys;
}

// Puts `wanted` in place of what `listed` names, and gives the new list.
std::string replaceCopied(kube::Labels& entries, const std::string& listed,
                          const kube::Labels& wanted) {
  for (const std::string_view key : splitList(listed, '\n')) entries.erase(std::string(key));
  std::vector<std::string> keys;
  for (const auto& [key, value] : wanted) {
    const bool isFree = entries.emplace(key, value).second;  // Or else it is the host's.
    if (isFree && !key.starts_with(tenant::kMarkPrefix)) keys.push_back(key);
  }
  return joinWith(keys, "\n");
}

void replaceAll(std::string& text, const std::string& old, const std::string& with) {
  for (size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += with.size())
    text.replace(at, old.size(), with);
}

}  // namespace

json::Value draftOfCopy(const tenant::Names& names, const Settings& settings,
                        const json::Value& object, const json::Value& present) {
  const std::set<std::string> labelsInUse = keysInUse(present, "labels", kCopiedLabels);
  kube::Labels itsLabels;
  for (const auto& [key, value] : kube::labelsAt(object, "/metadata/labels")) {
    itsLabels[names.labelKey(key)] = value;
    if (isAllowedLabel(key, settings.allowedLabels) || labelsInUse.contains(key))
      itsLabels[key] = value;
  }
  const std::set<std::string> inUse = keysInUse(present, "annotations", kCopiedAnnotations);
  kube::Labels itsAnnotations = kube::labelsAt(object, "/metadata/annotations");
  std::erase_if(itsAnnotations, [&](const auto& each) {
    return !isAllowedAnnotation(each.first, each.second, settings.allowedAnnotations) &&
           !inUse.contains(each.first);
  });

  kube::Labels labels = kube::labelsAt(present, "/metadata/labels");
  std::erase_if(labels,
                [](const auto& each) { return each.first.starts_with(tenant::kMarkPrefix); });
  kube::Labels annotations = kube::labelsAt(present, "/metadata/annotations");
  const std::string labelKeys =
      replaceCopied(labels, kube::annotationOf(present, kCopiedLabels), itsLabels);
  const std::string annotationKeys =
      replaceCopied(annotations, kube::annotationOf(present, kCopiedAnnotations), itsAnnotations);

  json::Value draft = object;
  json::copy(present, draft, {"/metadata", "/status"});
  json::put(draft, "/metadata/labels", kube::toJson(labels));
  json::put(draft, "/metadata/annotations", kube::toJson(annotations));
  annotate(draft, kCopiedLabels, labelKeys);
  annotate(draft, kCopiedAnnotations, annotationKeys);
  names.mark(draft, {kube::nameOf(object), json::text(object, "/metadata/uid")});
  return draft;
}

std::vector<std::string> annotationsLeftOut(const Settings& settings, const json::Value& object) {
  std::vector<std::string> keys;
  for (const auto& [key, value] : kube::labelsAt(object, "/metadata/annotations")) {
    if (!isAllowedAnnotation(key, value, settings.allowedAnnotations) && !isBookkeeping(key))
      keys.push_back(key);
  }
  return keys;
}

Result<> vetAnnotations(const Settings& settings, const json::Value& object,
                        const json::Value& before) {
  const kube::Labels earlier = kube::labelsAt(before, "/metadata/annotations");
  std::vector<std::string> keys = annotationsLeftOut(settings, object);
  std::erase_if(keys, [&](const std::string& key) {
    return earlier.contains(key) || key == kIngressClassAnnotation ||
           key.contains("cert-manager.io/") || key.starts_with("argocd.") ||
           key.contains("fluxcd.io/") || key.starts_with("prometheus.io/");
  });
  if (keys.empty()) return {};
  return fail(Fault::Forbidden,
              "these annotations are refused, unless the host's operator gives "
              "--allow-annotation: {}",
              joinWith(keys, ", "));
}

void annotate(json::Value& object, std::string_view key, std::string_view value) {
  std::string escaped(key);
  replaceAll(escaped, "/", "~1");
  json::put(object, "/metadata/annotations/" + escaped,
            value.empty() ? json::Value() : json::Value(value));
}

void restoreMarks(const json::Value& from, json::Value& to) {
  for (const std::string_view pointer : {"/metadata/labels", "/metadata/annotations"}) {
    if (json::at(from, pointer) == json::at(to, pointer)) continue;
    kube::Labels entries = kube::labelsAt(to, pointer);
    for (const auto& [key, value] : kube::labelsAt(from, pointer)) {
      if (isMark(key)) entries[key] = value;
    }
    json::put(to, pointer, kube::toJson(entries));
  }
}

}  // namespace postern::tenant::sync
