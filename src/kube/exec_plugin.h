#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "base/time.h"
#include "net/pki/certificate.h"

namespace postern::kube {

struct PluginCredential {
  std::string token;
  std::optional<pki::Credential> certificate;
  Clock::time_point renewal;  // When to ask again.
};

// A kubeconfig's `exec`, which speaks client.authentication.k8s.io.
struct ExecPlugin {
  // Blocks. The last answer is given again until its renewal, and a failure for a few seconds.
  [[nodiscard]] Result<PluginCredential> credential() const;

  json::Value entry;
  std::string folder;       // The kubeconfig's.
  json::Object cluster;     // For provideClusterInfo.
  bool isAttended = false;  // Whether it may use the terminal.
};

}  // namespace postern::kube
