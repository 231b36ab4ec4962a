#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "server/config.h"
#include "server/control_plane_flags.h"

namespace postern::server {

enum class KubeadmApi : uint8_t { V1beta3, V1beta4 };

// What a stock kube-apiserver needs to trust Postern and to send its cluster traffic through it.
struct ApiServerSetup {
  // Writes the files that the flags name, and the CAs and tokens if there are none yet. With CAs
  // of Postern's own, also the credentials of the rest of the control plane. `minor` is the N of
  // Kubernetes 1.N.
  static Result<ApiServerSetup> prepare(const Config& config, int minor);

  // The apiServer section of kubeadm's ClusterConfiguration.
  [[nodiscard]] std::string asKubeadm(KubeadmApi api) const;

  struct Volume {
    std::string name;
    std::string path;
    bool readOnly;
  };
  Flags flags;
  Flags variables;  // Of its environment. They help, but it works without them.
  std::vector<Volume> volumes;
  bool isAdopted = false;  // The CAs are a running cluster's.
};

// ApiServerSetup's variables as NAME=VALUE lines, which systemd and a shell both read.
std::string apiServerEnvironmentFile(const Config& config);

}  // namespace postern::server
