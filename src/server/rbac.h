#pragma once

#include "kube/api.h"
#include "server/config.h"

// The least that Postern's own user must be allowed, given a configuration.
namespace postern::server {

struct RbacSubject {
  std::string kind;  // User or ServiceAccount.
  std::string name;
  std::string inNamespace;
};

// Roles and their bindings, as YAML.
std::string rbacManifests(const Config& config, const RbacSubject& subject);

// Each right that the API server denies, such as "create tokenreviews.authentication.k8s.io".
Task<Result<std::vector<std::string>>> missingRights(kube::Api& api, const Config& config);

}  // namespace postern::server
