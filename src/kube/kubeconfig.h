#pragma once

#include <optional>
#include <string>

#include "base/time.h"
#include "base/url.h"
#include "net/http/endpoint.h"
#include "net/pki/certificate.h"

namespace postern::kube {

// Whether a kubeconfig's exec plugin is run, and whether it may use the terminal.
enum class Plugins : uint8_t { Refused, Unattended, Attended };

// One context of a kubeconfig, with the files that it names read, and its plugin's answer.
struct Kubeconfig {
  // Blocks. `path` may list files as KUBECONFIG does. An empty `context` is the current one.
  static Result<Kubeconfig> load(const std::string& path, const std::string& context = "",
                                 Plugins plugins = Plugins::Refused);

  // Whether it should be loaded again, for a new answer from its plugin.
  [[nodiscard]] bool isDue() const { return renewal && Clock::now() >= *renewal; }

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
  std::string context;
  std::optional<Clock::time_point> renewal;
};

// A kubeconfig that holds its certificates, and so can be copied anywhere.
std::string kubeconfigHolding(const Url& server, const pki::Chain& authorities,
                              const pki::Credential& user);

// A kubeconfig that names STEM.crt and STEM.key, which Kubernetes' programs reload as they change.
std::string kubeconfigNaming(const Url& server, const std::string& authoritiesPath,
                             const std::string& userStem);

}  // namespace postern::kube
