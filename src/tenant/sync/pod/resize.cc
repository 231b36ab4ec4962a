#include "tenant/sync/pod/resize.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <string>

#include "base/json_edit.h"
#include "tenant/sync/metadata.h"

namespace postern::tenant::sync {
namespace {

constexpr std::string_view kGivenResources = "postern/given-resources";
constexpr std::string_view kResizePending = "PodResizePending";

// Visits the spec and its containers, each with a key that no other has.
void forEachSized(json::Value& pod,
                  const std::function<void(const std::string&, json::Value&)>& visit) {
  json::forEach(pod, "/spec", [&](json::Value& spec) { visit("Pod", spec); });
  for (const std::string_view list : {"/spec/initContainers/*", "/spec/containers/*"})
    json::forEach(pod, list, [&](json::Value& one) { visit(json::text(one, "/name"), one); });
}

json::Value resourcesOf(json::Value pod) {
  json::Value all = json::Object();
  forEachSized(pod, [&](const std::string& key, const json::Value& part) {
    for (const std::string field : {"/resources/requests", "/resources/limits", "/resizePolicy"})
      json::put(all, fmt::format("/{}{}", key, field), json::at(part, field));
  });
  return all;
}

}  // namespace

bool remembersResources(const json::Value& copy) {
  return !kube::annotationOf(copy, kGivenResources).empty();
}

void rememberResources(const json::Value& pod, json::Value& copy) {
  annotate(copy, kGivenResources, json::serialize(resourcesOf(pod)));
}

bool isResized(const json::Value& pod, const json::Value& copy) {
  return json::parse(kube::annotationOf(copy, kGivenResources)) != resourcesOf(pod);
}

void applyResize(const json::Value& pod, json::Value& copy) {
  const json::Value wanted = resourcesOf(pod);
  const json::Value given = json::parse(kube::annotationOf(copy, kGivenResources)).value_or(wanted);
  forEachSized(copy, [&](const std::string& key, json::Value& part) {
    for (const std::string_view field :
         {"/resources/requests/cpu", "/resources/requests/memory", "/resources/limits/cpu",
          "/resources/limits/memory", "/resizePolicy"}) {
      const std::string pointer = fmt::format("/{}{}", key, field);
      if (json::at(wanted, pointer) != json::at(given, pointer))
        json::put(part, field, json::at(wanted, pointer));
    }
  });
}

bool isResizeCondition(const json::Value& condition) {
  const std::string type = json::text(condition, "/type");
  return type == kResizePending || type == "PodResizeInProgress";
}

void markResizeInfeasible(json::Value& pod, std::string_view why) {
  json::Array conditions;
  std::ranges::copy_if(
      json::items(pod, "/status/conditions"), std::back_inserter(conditions),
      [](const json::Value& one) { return json::text(one, "/type") != kResizePending; });
  conditions.push_back(json::Object{{"type", kResizePending},
                                    {"status", "True"},
                                    {"reason", "Infeasible"},
                                    {"message", why},
                                    {"lastProbeTime", nullptr},
                                    {"lastTransitionTime", nullptr}});
  json::put(pod, "/status/conditions", std::move(conditions));
}

}  // namespace postern::tenant::sync
