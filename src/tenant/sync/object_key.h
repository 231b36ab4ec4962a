#pragma once

#include <compare>
#include <string>
#include <string_view>

#include "kube/kinds.h"

namespace postern::tenant::sync {

using kube::ObjectName;

// What a job is about: one of those below, or a kind that the operator has named.
struct ObjectType {
  bool operator==(const ObjectType& other) const { return number == other.number; }
  std::strong_ordering operator<=>(const ObjectType& other) const {
    return number <=> other.number;
  }

  int number;
  const kube::Kind* kind;
};

// These are copied to the host, and their jobs have the tenant's name for the object.
constexpr ObjectType kPodType{0, &kube::kPods};
constexpr ObjectType kConfigMapType{1, &kube::kConfigMaps};
constexpr ObjectType kSecretType{2, &kube::kSecrets};
constexpr ObjectType kServiceType{3, &kube::kServices};
constexpr ObjectType kEndpointsType{4, &kube::kEndpoints};
constexpr ObjectType kClaimType{5, &kube::kClaims};
constexpr ObjectType kSliceType{6, &kube::kEndpointSlices};
constexpr ObjectType kPolicyType{7, &kube::kPolicies};
constexpr ObjectType kBudgetType{8, &kube::kBudgets};
constexpr ObjectType kIngressType{9, &kube::kIngresses};
// These have jobs of their own. A Token's, an Event's or a Priority's has the host's name.
constexpr ObjectType kNamespaceType{10, &kube::kNamespaces};
constexpr ObjectType kNodeType{11, &kube::kNodes};
constexpr ObjectType kTokenType{12, &kube::kSecrets};
constexpr ObjectType kEventType{13, &kube::kEvents};
constexpr ObjectType kPriorityType{14, &kube::kPriorityClasses};
constexpr ObjectType kQuotaType{15, &kube::kConfigMaps};
// These are imported from the host.
constexpr ObjectType kStorageClassType{16, &kube::kStorageClasses};
constexpr ObjectType kIngressClassType{17, &kube::kIngressClasses};
constexpr ObjectType kRuntimeClassType{18, &kube::kRuntimeClasses};
constexpr ObjectType kDefinitionType{19, &kube::kDefinitions};
constexpr int kFirstExtraType = 20;

constexpr kube::Kind kindOf(ObjectType objectType) { return *objectType.kind; }

inline std::string_view nameOf(ObjectType objectType) {
  if (objectType == kQuotaType) return "Quota";
  return objectType == kTokenType ? "Token" : kindOf(objectType).name;
}

// Names one object, by its type and its name.
struct ObjectKey {
  [[nodiscard]] std::string text() const {
    return fmt::format("{} {}", nameOf(objectType), name.text());
  }
  auto operator<=>(const ObjectKey&) const = default;

  ObjectType objectType;
  ObjectName name;
};

}  // namespace postern::tenant::sync
