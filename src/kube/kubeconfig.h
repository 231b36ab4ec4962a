#pragma once

#include <optional>
#include <string>

#include "base/url.h"
#include "http/endpoint.h"
#include "pki/certificate.h"

namespace postern::kube {

// A kubeconfig's current context, with the files that it names read.
struct Kubeconfig {
  static Result<Kubeconfig> load(const std::string& path);

  // The server, as the kubeconfig's own user or with another certificate.
  [[nodiscard]] Result<http::Endpoint> endpoint() const { return endpointAs(credential); }
  [[nodiscard]] Result<http::Endpoint> endpointAs(const std::optional<pki::Credential>& user) const;

  Url server;
  std::string serverName;
  pki::Chain authorities;  // Empty for the system's.
  std::optional<Url> proxy;
  std::optional<pki::Credential> credential;
  std::string token;
  std::vector<std::string> files;  // All that was read.
};

// A kubeconfig that holds its certificates, and so can be copied anywhere.
std::string kubeconfigHolding(const Url& server, const pki::Chain& authorities,
                              const pki::Credential& user);

// A kubeconfig that names STEM.crt and STEM.key, which Kubernetes' programs reload as they change.
std::string kubeconfigNaming(const Url& server, const std::string& authoritiesPath,
                             const std::string& userStem);

}  // namespace postern::kube
