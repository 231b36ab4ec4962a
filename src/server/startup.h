#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gateway/gateway.h"
#include "net/listener.h"
#include "nodes/join/server/agent_config.h"
#include "nodes/join/server/routes.h"
#include "server/config.h"
#include "server/credentials.h"
#include "server/datastore.h"
#include "server/renewal.h"
#include "store/backend.h"
#include "tunnel/ssh/client_key.h"

namespace postern::server {

// Everything that a server reads, checks or writes before it serves.
struct Startup {
  // Blocks. What can fail for a bad setting fails before anything is written.
  static Result<Startup> prepare(const Config& config);

  Descriptor lock;
  std::unique_ptr<Listener> port;
  std::unique_ptr<Listener> egressSocket;
  std::string bareJoinCommand;  // With no token.
  std::string joinCommand;
  std::string joinCommandWithToken;

  Credentials credentials;
  rotation::Secrets secrets;
  HostPort peerAddress;
  std::optional<HostPort> advertised;
  gateway::Setup gateway;
  routing::Policy policy;

  // With Kubernetes.
  std::vector<Url> apiServers;

  // With it, these are only the claims that are not in the cluster yet.
  std::unique_ptr<store::NodeBackend> localRecords;
  std::unique_ptr<store::TokenBackend> localTokens;  // Without.
  Datastore datastore = Datastore::Disk;             // Until this start.

  join::StockAgentSettings stockAgentSettings;
  std::optional<tunnel::ssh::ClientKey> sshKey;
};

// Blocks. The answer to /v1-PROGRAM/config.
Result<json::Object> agentConfigOf(const Config& config, join::AgentPorts ports);

}  // namespace postern::server
