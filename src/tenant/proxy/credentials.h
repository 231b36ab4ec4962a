#pragma once

#include "gateway/reloadable.h"
#include "gateway/upstream/api_server.h"
#include "tenant/data_dir.h"
#include "tenant/proxy/config.h"

namespace postern::tenant::proxy {

struct TenantKeys {
  tenant::DataDir data;
  gateway::UpstreamAccess access;
};

struct HostAccess {
  http::Endpoint endpoint;
  std::string token;
};

// All that `tenant run` reads from files. A mounted Secret and a pod's token change in place.
struct Credentials {
  // Blocks.
  static Result<Credentials> load(const Config& config);

  gateway::Reloadable<TenantKeys> tenant;
  gateway::Reloadable<HostAccess> host;
  std::optional<http::Endpoint> hook;
};

}  // namespace postern::tenant::proxy
