#pragma once

#include <optional>
#include <set>

#include "base/line_log.h"
#include "base/url.h"
#include "gateway/settings.h"
#include "net/http/server_options.h"
#include "tenant/sync/syncer.h"

namespace postern::tenant::proxy {

// What the operator chooses about `tenant run`. docs/reference/tenants.md explains each.
struct Config {
  std::string dataDir;
  std::string hostKubeconfig;  // Empty for the data directory's, or else the pod's own account.
  std::string context;
  Url apiServer;
  HostPort listen;
  std::vector<std::string> tlsNames;
  Duration certificateLifetime{};

  std::optional<Url> hookUrl;
  std::string hookCaFile;
  std::set<std::string> hookKinds;
  sync::Settings sync;
  bool servesDebugRoutes = false;

  gateway::Settings gateway;
  http::ServerOptions http;
  Duration shutdownTimeout{};
  std::string accessLog;
  LineLog::Options auditLog;
  std::string auditPolicyFile;
  bool auditsStrictly = false;
};

}  // namespace postern::tenant::proxy
