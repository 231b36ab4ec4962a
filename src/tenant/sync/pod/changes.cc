#include "tenant/sync/pod/changes.h"

#include <algorithm>

#include "base/json_edit.h"
#include "base/text.h"
#include "tenant/sync/metadata.h"
#include "tenant/sync/pod/references.h"
#include "tenant/sync/pod/resize.h"
#include "tenant/sync/pod/spec.h"

namespace postern::tenant::sync {
namespace {

constexpr std::string_view kGivenAnnotation = "postern/given";
constexpr std::array<std::string_view, 2> kLastingContainers{"/spec/initContainers",
                                                             "/spec/containers"};

json::Value changeableOf(const json::Value& pod) {
  json::Object images;
  for (const std::string_view list : kLastingContainers) {
    for (const json::Value& container : json::items(pod, list))
      images[json::text(container, "/name")] = json::text(container, "/image");
  }
  return json::Object{{"images", std::move(images)},
                      {"gates", json::items(pod, "/spec/schedulingGates")}};
}

bool has(const json::Array& list, const json::Value& item) {
  return std::ranges::find(list, item) != list.end();
}

json::Value* findByField(json::Array& list, std::string_view field, const json::Value& value) {
  auto* found = std::ranges::find_if(
      list, [&](const json::Value& item) { return json::at(item, field) == value; });
  return found != list.end() ? found : nullptr;
}

void keepIf(json::Value& document, std::string_view pointer,
            const std::function<bool(const json::Value&)>& stays) {
  json::Array kept;
  std::ranges::copy_if(json::items(document, pointer), std::back_inserter(kept), stays);
  json::remove(document, {pointer});
  prependTo(document, pointer, std::move(kept));
}

bool isOfGate(const json::Value& pod, const json::Value& condition) {
  const json::Value& type = json::at(condition, "/type");
  const json::Array kubernetesOwn{"Ready",        "ContainersReady",           "Initialized",
                                  "PodScheduled", "PodReadyToStartContainers", "DisruptionTarget"};
  return has(json::items(pod, "/spec/readinessGates"), json::Object{{"conditionType", type}}) &&
         !has(kubernetesOwn, type);
}

// Tolerations can only be added, or have their seconds changed.
void addTolerations(const json::Value& pod, json::Value& copy) {
  const auto timeless = [](json::Value toleration) {
    json::remove(toleration, {"/tolerationSeconds"});
    return toleration;
  };
  json::Array tolerations = json::items(copy, "/spec/tolerations");
  for (const json::Value& wanted : json::items(pod, "/spec/tolerations")) {
    if (has(tolerations, wanted)) continue;
    auto* like = std::ranges::find(tolerations, timeless(wanted), timeless);
    if (like == tolerations.end()) like = tolerations.insert(like, nullptr);
    *like = wanted;
  }
  if (!tolerations.empty()) json::put(copy, "/spec/tolerations", std::move(tolerations));
}

}  // namespace

void rememberChangeable(const json::Value& pod, json::Value& copy) {
  annotate(copy, kGivenAnnotation, json::serialize(changeableOf(pod)));
}

void listOwnContainers(const json::Value& pod, const json::Value& copy, json::Value& draft) {
  const auto namesIn = [](json::Value spec) {
    std::vector<std::string> names;
    forEachContainer(spec,
                     [&](const json::Value& one) { names.push_back(json::text(one, "/name")); });
    return names;
  };
  const std::vector<std::string> onHost = namesIn(json::at(copy, "/spec"));
  const std::string listed = kube::annotationOf(copy, tenant::kContainersAnnotation);
  std::vector<std::string> own = namesIn(json::at(pod, "/spec"));
  std::erase_if(own, [&, known = splitList(listed)](const std::string& name) {
    return std::ranges::count(onHost, name) > std::ranges::count(known, name);
  });
  // One that comes before its pod's copy does might have a name that the host is about to add.
  if (copy.is_null()) own.resize(own.size() - json::items(pod, "/spec/ephemeralContainers").size());
  annotate(draft, tenant::kContainersAnnotation, joinWith(own, ","));
}

void applyChanges(const json::Value& pod, json::Value& copy) {
  const json::Value given =
      json::parse(kube::annotationOf(copy, kGivenAnnotation)).value_or(nullptr);
  const json::Value wanted = changeableOf(pod);
  for (const std::string_view list : kLastingContainers) {
    json::forEach(copy, fmt::format("{}/*", list), [&](json::Value& container) {
      const std::string image = "/images/" + json::text(container, "/name");
      if (!json::at(wanted, image).is_null() && json::at(wanted, image) != json::at(given, image))
        json::put(container, "/image", json::at(wanted, image));
    });
  }
  // While a pod is gated, whoever gates it may narrow down its nodes.
  if (!json::items(given, "/gates").empty()) {
    for (const auto& [key, value] : kube::labelsAt(pod, "/spec/nodeSelector")) {
      kube::Labels selector = kube::labelsAt(copy, "/spec/nodeSelector");
      selector.emplace(key, value);
      json::put(copy, "/spec/nodeSelector", kube::toJson(selector));
    }
    if (!json::at(pod, "/spec/affinity/nodeAffinity").is_null())
      json::copy(pod, copy, {"/spec/affinity/nodeAffinity"});
  }
  keepIf(copy, "/spec/schedulingGates", [&](const json::Value& gate) {
    return has(json::items(wanted, "/gates"), gate) || !has(json::items(given, "/gates"), gate);
  });
  const int64_t deadline = json::number(pod, "/spec/activeDeadlineSeconds");
  const int64_t onHost = json::number(copy, "/spec/activeDeadlineSeconds");
  if (deadline > 0 && (onHost == 0 || deadline < onHost))
    json::put(copy, "/spec/activeDeadlineSeconds", deadline);
  addTolerations(pod, copy);
}

json::Array conditionsOnHost(const json::Value& pod, const json::Value& copy) {
  json::Array conditions = json::items(copy, "/status/conditions");
  for (const json::Value& own : json::items(pod, "/status/conditions")) {
    if (!isOfGate(pod, own)) continue;
    json::Value* present = findByField(conditions, "/type", json::at(own, "/type"));
    *(present != nullptr ? present : &conditions.emplace_back(nullptr)) = own;
  }
  return conditions;
}

json::Value statusInTenant(const tenant::Names& names, const json::Value& pod,
                           const json::Value& copy) {
  json::Value status = json::at(copy, "/status");
  const json::Value& before = json::at(pod, "/status");
  json::copy(before, status, {"/qosClass", "/observedGeneration"});
  if (json::at(copy, "/status/observedGeneration") == json::at(copy, "/metadata/generation"))
    json::put(status, "/observedGeneration", json::at(pod, "/metadata/generation"));

  // A gate's condition that came up would then pass for the tenant's, and go down again.
  keepIf(status, "/conditions", [&](const json::Value& one) { return !isOfGate(pod, one); });
  json::Array conditions = json::items(status, "/conditions");
  for (json::Value& condition : conditions) json::remove(condition, {"/observedGeneration"});
  for (const json::Value& own : json::items(before, "/conditions")) {
    if (!isResizeCondition(own) &&
        findByField(conditions, "/type", json::at(own, "/type")) == nullptr)
      conditions.push_back(own);
  }
  if (!conditions.empty()) json::put(status, "/conditions", std::move(conditions));

  const auto reword = [&](json::Value& message) {
    message = names.inTenantsWords(kube::nameOf(pod), json::text(message, ""));
  };
  json::forEach(status, "/message", reword);
  json::forEach(status, "/conditions/*/message", reword);
  for (const auto& [statuses, containers] :
       {std::pair("/initContainerStatuses", "/spec/initContainers"),
        std::pair("/containerStatuses", "/spec/containers"),
        std::pair("/ephemeralContainerStatuses", "/spec/ephemeralContainers")}) {
    json::Array own = json::items(pod, containers);
    keepIf(status, statuses, [&](const json::Value& container) {
      return findByField(own, "/name", json::at(container, "/name")) != nullptr;
    });
    json::forEach(status, fmt::format("{}/*/state/waiting/message", statuses), reword);
  }
  return status;
}

}  // namespace postern::tenant::sync
