#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gateway/gateway.h"
#include "io/listener.h"
#include "join/registrar.h"
#include "server/config.h"
#include "server/credentials.h"
#include "store/backend.h"

namespace postern::server {

// Everything that a server reads, checks or writes before it serves.
struct Startup {
  // Blocks. What can fail for a bad setting fails before anything is written.
  static Result<Startup> prepare(const Config& config);

  // On its files and logs.
  void report(metrics::Report& report) const;

  Descriptor lock;
  std::unique_ptr<Listener> port;
  std::unique_ptr<Listener> egressSocket;
  std::string joinCommand;
  std::string joinCommandWithToken;

  Reloadable<tls::Context> serving;
  ClientCas clientCas;
  join::Issuer issuer;
  gateway::Setup gateway;
  tunnel::Policy policy;

  // With Kubernetes.
  std::vector<Url> apiServers;
  std::optional<Reloadable<gateway::UpstreamAccess>> upstream;
  // Without.
  std::unique_ptr<store::Backend> localRecords;
};

}  // namespace postern::server
