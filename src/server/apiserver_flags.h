#pragma once

#include <string>
#include <utility>
#include <vector>

#include "server/config.h"

namespace postern::server {

// What a stock kube-apiserver needs to trust Postern and to send its cluster traffic through it.
struct ApiServerSetup {
  // Writes the files that the flags name, and the CAs and tokens if there are none yet. With CAs
  // of Postern's own, also the credentials of the rest of the control plane.
  static Result<ApiServerSetup> prepare(const Config& config);

  // One a line.
  [[nodiscard]] std::string asFlags() const;
  // The apiServer section of kubeadm's ClusterConfiguration, v1beta4.
  [[nodiscard]] std::string asKubeadm() const;

  struct Volume {
    std::string name;
    std::string path;
    bool readOnly;
  };
  std::vector<std::pair<std::string, std::string>> flags;
  std::vector<Volume> volumes;
};

}  // namespace postern::server
