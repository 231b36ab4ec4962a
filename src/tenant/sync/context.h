#pragma once

#include "base/expiring_cache.h"
#include "tenant/sync/cluster_client.h"
#include "tenant/sync/inventory.h"
#include "tenant/sync/recorder.h"
#include "tenant/sync/syncer.h"

namespace postern::tenant::sync {

// What every part of the syncer works with.
struct Context {
  Context(const tenant::TenantSpec& itsTenantSpec, Settings itsSettings, kube::Api& tenantApi,
          kube::Api& hostApi, tenant::Hooks& hooks)
      : tenantSpec(itsTenantSpec),
        settings(std::move(itsSettings)),
        tenant(tenantApi, hooks, tenant::Direction::Up),
        host(hostApi, hooks, tenant::Direction::Down),
        recorder(tenantApi) {}

  // Tells the tenant, and gives the error that has the job tried again.
  std::unexpected<Error> collision(const json::Value& object, const std::string& message) {
    recorder.warn(object, "NameCollision", message);
    return fail(Fault::Conflict, "{}", message);
  }

  const tenant::TenantSpec& tenantSpec;
  const Settings settings;
  const tenant::Names names{tenantSpec};
  ClusterClient tenant;
  ClusterClient host;
  Recorder recorder;
  WorkQueue queue;
  Inventory inventory{names, queue};
  // The UIDs of claims that the tenant was seen to delete. To forget one is to keep its data.
  ExpiringCache<bool> deletedClaims{settings.mostObjects, 24h};

  // From the control namespace.
  json::Value apiService;
  std::string dnsAddress;
  std::map<std::string, std::optional<Ip>> nodes;
  Signal addressesChanged;
};

// The tenant's own name for its API server.
inline ObjectName kubernetesService() { return {"default", "kubernetes"}; }

}  // namespace postern::tenant::sync
