#pragma once

#include <compare>
#include <functional>
#include <string>

#include "kube/api.h"

// Naming, listing and editing Kubernetes' objects, whatever their kind.
namespace postern::kube {

struct ObjectName {
  // "namespace/name", or only the name of an object that has no namespace.
  [[nodiscard]] std::string text() const {
    return inNamespace.empty() ? name : inNamespace + "/" + name;
  }
  auto operator<=>(const ObjectName&) const = default;

  std::string inNamespace;
  std::string name;
};

ObjectName nameOf(const json::Value& object);

struct Kind {
  // With no namespace, of all.
  [[nodiscard]] std::string pathIn(const std::string& inNamespace) const;
  [[nodiscard]] std::string pathOf(const ObjectName& object) const;
  [[nodiscard]] std::string_view apiVersion() const {
    return prefix.substr(prefix.find('/', 1) + 1);
  }
  // Empty for the core group.
  [[nodiscard]] std::string_view group() const {
    return prefix.starts_with("/apis/") ? apiVersion().substr(0, apiVersion().find('/')) : "";
  }
  bool operator==(const Kind&) const = default;

  std::string_view prefix;
  std::string_view plural;
  std::string_view name;
};

constexpr Kind kBudgets{"/apis/policy/v1", "poddisruptionbudgets", "PodDisruptionBudget"};
constexpr Kind kClaims{"/api/v1", "persistentvolumeclaims", "PersistentVolumeClaim"};
constexpr Kind kConfigMaps{"/api/v1", "configmaps", "ConfigMap"};
constexpr Kind kDefinitions{"/apis/apiextensions.k8s.io/v1", "customresourcedefinitions",
                            "CustomResourceDefinition"};
constexpr Kind kEndpoints{"/api/v1", "endpoints", "Endpoints"};
constexpr Kind kEndpointSlices{"/apis/discovery.k8s.io/v1", "endpointslices", "EndpointSlice"};
constexpr Kind kEvents{"/api/v1", "events", "Event"};
constexpr Kind kIngressClasses{"/apis/networking.k8s.io/v1", "ingressclasses", "IngressClass"};
constexpr Kind kIngresses{"/apis/networking.k8s.io/v1", "ingresses", "Ingress"};
constexpr Kind kLeases{"/apis/coordination.k8s.io/v1", "leases", "Lease"};
constexpr Kind kNamespaces{"/api/v1", "namespaces", "Namespace"};
constexpr Kind kNodes{"/api/v1", "nodes", "Node"};
constexpr Kind kPods{"/api/v1", "pods", "Pod"};
constexpr Kind kPolicies{"/apis/networking.k8s.io/v1", "networkpolicies", "NetworkPolicy"};
constexpr Kind kPriorityClasses{"/apis/scheduling.k8s.io/v1", "priorityclasses", "PriorityClass"};
constexpr Kind kRuntimeClasses{"/apis/node.k8s.io/v1", "runtimeclasses", "RuntimeClass"};
constexpr Kind kSecrets{"/api/v1", "secrets", "Secret"};
constexpr Kind kServices{"/api/v1", "services", "Service"};
constexpr Kind kStorageClasses{"/apis/storage.k8s.io/v1", "storageclasses", "StorageClass"};
constexpr Kind kVolumes{"/api/v1", "persistentvolumes", "PersistentVolume"};

// Page by page. An empty selector takes all.
Task<Result<>> forEachObject(Api& api, std::string path, std::string selector,
                             std::function<void(const json::Value&)> visit);
Task<Result<json::Array>> listObjects(Api& api, std::string path, std::string selector = {});

// Reads the object, and writes the merge patch that `edit` gives for it unless someone has written
// meanwhile; then it starts again. A null patch writes nothing. Says whether it wrote.
using Edit = std::function<Task<Result<json::Value>>(const json::Value& object)>;
Task<Result<bool>> patchLocked(Api& api, std::string path, Edit edit);

}  // namespace postern::kube
