#pragma once

#include <optional>
#include <string>

#include "cli/command.h"
#include "server/config.h"

namespace postern::cli {

Option kubernetesVersionOption();

// The N of the Kubernetes 1.N that flags are to be made for: by --kubernetes-version, or else by
// the running API server of `server`, if there is one, or else by the kube-apiserver on PATH.
// If none says, it warns and gives nothing. Runs a loop of its own.
Result<std::optional<int>> findKubernetesMinor(const Settings& settings,
                                               const server::Config* server = nullptr);

}  // namespace postern::cli
