#pragma once

#include <array>

#include "kube/kinds.h"

namespace postern::tenant::sync {

using kube::ObjectName;

// What a job is about. Those up to Claim are copied to the host, and their jobs have the tenant's
// name for the object. A Token's or an Event's has the host's.
enum class ObjectType : uint8_t {
  Pod,
  ConfigMap,
  Secret,
  Service,
  Endpoints,
  Claim,
  Namespace,
  Node,
  Token,
  Event,
};

constexpr std::array kCopiedTypes{ObjectType::Pod,     ObjectType::ConfigMap, ObjectType::Secret,
                                  ObjectType::Service, ObjectType::Endpoints, ObjectType::Claim};

constexpr kube::Kind kindOf(ObjectType objectType) {
  constexpr std::array kKinds{
      kube::kPods,   kube::kConfigMaps, kube::kSecrets, kube::kServices, kube::kEndpoints,
      kube::kClaims, kube::kNamespaces, kube::kNodes,   kube::kSecrets,  kube::kEvents};
  return kKinds.at(static_cast<size_t>(objectType));
}

constexpr std::string_view nameOf(ObjectType objectType) {
  return objectType == ObjectType::Token ? "Token" : kindOf(objectType).name;
}

constexpr std::optional<ObjectType> copiedTypeNamed(std::string_view kind) {
  for (const ObjectType objectType : kCopiedTypes) {
    if (nameOf(objectType) == kind) return objectType;
  }
  return std::nullopt;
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
