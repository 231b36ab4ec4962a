#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gateway/gateway.h"
#include "io/listener.h"
#include "join/registrar.h"
#include "server/config.h"
#include "store/backend.h"

namespace postern::server {

// Everything that a server reads, checks or writes before it serves.
struct Startup {
  // Blocks. What can fail for a bad setting fails before anything is written.
  static Result<Startup> prepare(const Config& config);

  Descriptor lock;
  std::unique_ptr<Listener> port;
  std::unique_ptr<Listener> egressSocket;
  std::string joinCommand;
  std::string joinCommandWithToken;

  tls::Context tls;
  pki::Trust clientTrust;
  join::Issuer issuer;
  std::vector<std::string> joinPasswords;
  tunnel::Policy policy;

  // With Kubernetes: the API server as Postern's own user, and as others'.
  struct Cluster {
    http::Endpoint endpoint;
    std::string token;
    gateway::Backends backends;
  };
  std::optional<Cluster> cluster;
  // Without.
  std::unique_ptr<store::Backend> localRecords;
};

}  // namespace postern::server
