#include "kube/labels_and_taints.h"

#include <algorithm>
#include <array>

#include "base/encoding.h"
#include "base/text.h"
#include "kube/selectors.h"

namespace postern::kube {
namespace {

// A node may ask again and again. It must not thereby crowd out its quarantine.
constexpr size_t kMostTaintsOnNode = 256;

std::pair<std::string, std::string> keyAndValue(std::string_view text) {
  const auto [key, value] = cut(text, "=").value_or(std::pair(text, std::string_view()));
  return {std::string(key), std::string(value)};
}

bool hasTaint(const std::vector<LabelsAndTaints::Taint>& taints,
              const LabelsAndTaints::Taint& wanted) {
  return std::ranges::any_of(taints, [&](const LabelsAndTaints::Taint& taint) {
    return taint.key == wanted.key && taint.effect == wanted.effect;
  });
}

bool kubeletMaySet(std::string_view key) {
  constexpr std::array<std::string_view, 10> kWellKnown{"kubernetes.io/hostname",
                                                        "kubernetes.io/arch",
                                                        "kubernetes.io/os",
                                                        "beta.kubernetes.io/arch",
                                                        "beta.kubernetes.io/os",
                                                        "beta.kubernetes.io/instance-type",
                                                        "failure-domain.beta.kubernetes.io/region",
                                                        "failure-domain.beta.kubernetes.io/zone",
                                                        "topology.kubernetes.io/region",
                                                        "topology.kubernetes.io/zone"};
  const auto parts = cut(key, "/");
  const std::string domain = "." + std::string(parts ? parts->first : "");
  if (!domain.ends_with(".kubernetes.io") && !domain.ends_with(".k8s.io")) return true;
  return domain.ends_with(".node.kubernetes.io") || domain.ends_with(".kubelet.kubernetes.io") ||
         std::ranges::count(kWellKnown, key) > 0;
}

// What to write to a Node, which is null if there is none yet.
Result<json::Object> withLabelsAndTaints(const json::Value& node,
                                         const LabelsAndTaints& labelsAndTaints,
                                         const std::vector<std::string>& unwanted) {
  json::Object labels;
  if (!node.is_null()) {
    for (const std::string& key : unwanted) labels[key] = nullptr;
  }
  for (const auto& [key, value] : labelsAndTaints.labels) labels[key] = value;
  json::Array taints = json::items(node, "/spec/taints");
  std::vector<LabelsAndTaints::Taint> present;
  for (const json::Value& taint : taints) {
    present.push_back({json::text(taint, "/key"), "", json::text(taint, "/effect")});
  }
  for (const LabelsAndTaints::Taint& taint : labelsAndTaints.taints) {
    if (hasTaint(present, taint)) continue;
    if (taints.size() >= kMostTaintsOnNode && taint.key != kQuarantineTaint) {
      return fail(Fault::Forbidden, "the Node has {} taints already", taints.size());
    }
    taints.push_back(
        json::Object{{"key", taint.key}, {"value", taint.value}, {"effect", taint.effect}});
  }
  return json::Object{{"metadata", json::Object{{"labels", std::move(labels)}}},
                      {"spec", json::Object{{"taints", std::move(taints)}}}};
}

}  // namespace

Result<LabelsAndTaints> LabelsAndTaints::parse(const std::vector<std::string>& labels,
                                               const std::vector<std::string>& taints) {
  if (labels.size() > kMostOfEach || taints.size() > kMostOfEach) {
    return fail(Fault::Invalid, "there may be at most {0} labels and {0} taints", kMostOfEach);
  }
  LabelsAndTaints labelsAndTaints;
  for (const std::string& text : labels) {
    const auto [key, value] = keyAndValue(text);
    if (!text.contains('=') || !isLabelKey(key) || !isLabelValue(value)) {
      return fail(Fault::Invalid, "the label \"{}\" is not KEY=VALUE, as Kubernetes takes them",
                  printable(text, 80));
    }
    if (labelsAndTaints.labels.try_emplace(key, value).first->second != value) {
      return fail(Fault::Invalid, "the label {} is given two values", key);
    }
  }
  for (const std::string& text : taints) {
    const auto parts = cut(text, ":");
    const auto [key, value] = keyAndValue(parts ? parts->first : "");
    const Taint taint{key, value, std::string(parts ? parts->second : "")};
    const bool hasEffect = taint.effect == "NoSchedule" || taint.effect == "PreferNoSchedule" ||
                           taint.effect == "NoExecute";
    if (!hasEffect || !isLabelKey(key) || !isLabelValue(value)) {
      return fail(Fault::Invalid,
                  "the taint \"{}\" is not KEY[=VALUE]:EFFECT, with the effect NoSchedule, "
                  "PreferNoSchedule or NoExecute",
                  printable(text, 80));
    }
    if (std::ranges::count(labelsAndTaints.taints, taint) > 0) continue;
    if (hasTaint(labelsAndTaints.taints, taint)) {
      return fail(Fault::Invalid, "the taint {} is given two values", key);
    }
    labelsAndTaints.taints.push_back(taint);
  }
  return labelsAndTaints;
}

Result<LabelsAndTaints> LabelsAndTaints::fromJson(const json::Value& object) {
  for (const std::string_view pointer : {"/labels", "/taints"}) {
    const json::Value& list = json::at(object, pointer);
    if (list.is_null()) continue;
    if (!list.is_array() || !std::ranges::all_of(list.get_array(), &json::Value::is_string)) {
      return fail(Fault::Invalid, "\"{}\" must be a list of texts", pointer.substr(1));
    }
  }
  return parse(json::texts(object, "/labels"), json::texts(object, "/taints"));
}

json::Object LabelsAndTaints::toJson() const {
  json::Array labelTexts;
  for (const auto& [key, value] : labels) labelTexts.emplace_back(fmt::format("{}={}", key, value));
  json::Array taintTexts;
  for (const auto& [key, value, effect] : taints) {
    taintTexts.emplace_back(fmt::format("{}{}{}:{}", key, value.empty() ? "" : "=", value, effect));
  }
  return {{"labels", std::move(labelTexts)}, {"taints", std::move(taintTexts)}};
}

LabelsAndTaints LabelsAndTaints::over(const LabelsAndTaints& others) const {
  LabelsAndTaints all = *this;
  all.labels.insert(others.labels.begin(), others.labels.end());
  for (const Taint& taint : others.taints) {
    if (!hasTaint(taints, taint)) all.taints.push_back(taint);
  }
  return all;
}

Result<> LabelsAndTaints::vetAsKubelets() const {
  for (const auto& [key, value] : labels) {
    if (kubeletMaySet(key)) continue;
    return fail(Fault::Forbidden,
                "a node may not give itself the label {}; put it on its token, or use kubectl",
                key);
  }
  return {};
}

Task<Result<>> labelAndTaintNode(Api& api, std::string node, LabelsAndTaints labelsAndTaints,
                                 IfAbsent ifAbsent, std::vector<std::string> unwanted) {
  constexpr int kMostAttempts = 5;  // A kubelet writes its Node too.
  Result<> written;
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    const Result<json::Value> found = co_await api.get("/api/v1/nodes/" + percentEncode(node));
    if (found || (found.error().fault == Fault::NotFound && ifAbsent == IfAbsent::Make)) {
      written = co_await writeLabelsAndTaints(api, node, found.value_or(nullptr), labelsAndTaints,
                                              unwanted);
    } else {
      written = fail(found.error().as(Fault::Unavailable));
    }
    if (written || written.error().fault != Fault::Conflict) break;
  }
  if (written || written.error().fault == Fault::Forbidden) co_return written;
  co_return written.error().as(Fault::Unavailable).within("writing the Node's labels and taints");
}

Task<Result<>> writeLabelsAndTaints(Api& api, std::string node, json::Value found,
                                    LabelsAndTaints labelsAndTaints,
                                    std::vector<std::string> unwanted) {
  CO_TRY_ASSIGN(json::Object object, withLabelsAndTaints(found, labelsAndTaints, unwanted));
  json::Object& metadata = object["metadata"].as_object();
  metadata["name"] = node;
  if (!found.is_null()) metadata["resourceVersion"] = std::to_string(versionOf(found));
  auto writing = found.is_null() ? api.call("POST", "/api/v1/nodes", std::move(object))
                                 : api.call("PATCH", "/api/v1/nodes/" + percentEncode(node),
                                            std::move(object), "application/merge-patch+json");
  const Result<json::Value> written = co_await writing;
  if (written) co_return {};
  // Whatever the API server says against Postern's own credentials is no fault of the caller's.
  const Error& error = written.error();
  co_return fail(error.fault == Fault::Conflict ? error : error.as(Fault::Unavailable));
}

}  // namespace postern::kube
