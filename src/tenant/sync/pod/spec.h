#pragma once

#include "tenant/sync/inventory.h"

namespace postern::tenant::sync {

// What a pod's copy depends on besides the pod.
struct PodInputs {
  const tenant::TenantSpec& tenantSpec;
  const tenant::Names& names;
  const std::map<ObjectName, Inventory::Service>& services;
  const std::map<std::string, kube::Labels>& namespaces;
  std::string apiAddress;
  std::string dnsAddress;
  std::string hostsImage;
  // By container: the variables that its envFrom gives, which no Service's may hide.
  std::map<std::string, std::set<std::string>> ownVariables;
};

// The spec of a pod's copy. What it does not know of passes as it is.
json::Value specOnHost(const json::Value& pod, const PodInputs& inputs);

// The parts of that, each in the file of its name.
void scopeAffinity(json::Value& spec, const std::string& inNamespace, const PodInputs& inputs);
void addServiceVariables(json::Value& spec, const std::string& inNamespace,
                         const PodInputs& inputs);
void useTenantsNames(json::Value& spec, const ObjectName& pod, const PodInputs& inputs);

// The init container that `useTenantsNames` may add.
constexpr std::string_view kHostsContainer = "postern-hosts";

// With the new items first.
void prependTo(json::Value& document, std::string_view pointer, json::Array items);

}  // namespace postern::tenant::sync
