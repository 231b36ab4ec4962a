#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "base/address.h"
#include "base/line_log.h"
#include "base/time.h"
#include "base/url.h"
#include "gateway/settings.h"
#include "net/http/server_options.h"
#include "nodes/join/server/rules.h"
#include "routing/policy.h"
#include "server/admin/etcd.h"
#include "tunnel/ssh/settings.h"

namespace postern::server {

constexpr unsigned kMostWorkers = 256;

struct Config {
  std::string dataDir;
  std::string pkiDir;
  std::string kubeconfig;
  std::string context;
  std::vector<Url> apiServers;  // In place of the kubeconfig's.
  std::string program;

  HostPort listen;
  std::optional<Ip> advertiseAddress;
  uint16_t advertisePort = 0;  // Zero for the port that it listens on.
  std::vector<std::string> tlsNames;
  std::string egressSocket;  // Empty for the one in the data directory.

  // A server of the cluster that this one is to be part of.
  std::optional<Url> joinUrl;
  std::string joinTokenFile;
  std::optional<HostPort> peerAddress;  // With port zero for the one that it listens on.
  admin::EtcdSettings etcd;
  bool encryptsSecrets = false;

  // The server adds its own names and addresses.
  routing::Policy policy;
  std::optional<size_t> threads;  // Workers, if not one for each usable core.
  Duration certificateLifetime{};
  join::Admission admission = join::Admission::Auto;
  Duration claimLifetime{};
  std::vector<std::string> nodePasswordFiles;  // The first that exists is the own node's.
  std::string agentConfigFile;
  bool servesMetricsApi = false;
  Duration offlineGrace{};

  struct Konnectivity {
    std::vector<std::string> users;
    std::string caFile;
    std::string audience;
    std::string serverId;
    unsigned serverCount = 1;
  } konnectivity;
  tunnel::ssh::Settings ssh;

  gateway::Settings gateway;
  std::vector<std::string> impersonatedExtras;
  std::string certificateFile;
  std::string keyFile;
  std::string clientCaFile;
  std::string kubeletCaFile;
  std::string frontProxyCaFile;  // Of proxies before Postern.
  std::vector<std::string> frontProxyNames;

  http::ServerOptions http;
  std::optional<Duration> shutdownDelay;
  Duration drainTimeout{};
  Duration shutdownTimeout{};

  std::string accessLog;
  LineLog::Options auditLog;
  std::string auditPolicyFile;
  bool auditsStrictly = false;
};

}  // namespace postern::server
