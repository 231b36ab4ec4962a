#pragma once

#include <array>

#include "kube/kinds.h"

namespace postern::tenant::sync {

using kube::ObjectName;

// What a job is about. Those up to Claim are copied to the host, and their jobs have the tenant's
// name for the object. A Token's or an Event's has the host's.
enum class Topic : uint8_t {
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

constexpr std::array kCopiedTopics{Topic::Pod,     Topic::ConfigMap, Topic::Secret,
                                   Topic::Service, Topic::Endpoints, Topic::Claim};

constexpr kube::Kind kindOf(Topic topic) {
  constexpr std::array kKinds{
      kube::kPods,   kube::kConfigMaps, kube::kSecrets, kube::kServices, kube::kEndpoints,
      kube::kClaims, kube::kNamespaces, kube::kNodes,   kube::kSecrets,  kube::kEvents};
  return kKinds.at(static_cast<size_t>(topic));
}

constexpr std::string_view nameOf(Topic topic) {
  return topic == Topic::Token ? "Token" : kindOf(topic).name;
}

constexpr std::optional<Topic> copiedTopicNamed(std::string_view kind) {
  for (const Topic topic : kCopiedTopics) {
    if (nameOf(topic) == kind) return topic;
  }
  return std::nullopt;
}

// One object of a topic.
struct Subject {
  [[nodiscard]] std::string text() const {
    return fmt::format("{} {}", nameOf(topic), name.text());
  }
  auto operator<=>(const Subject&) const = default;

  Topic topic;
  ObjectName name;
};

}  // namespace postern::tenant::sync
