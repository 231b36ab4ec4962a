#pragma once

#include "base/expiring_cache.h"
#include "kube/watch.h"
#include "tenant/sync/cluster_client.h"
#include "tenant/sync/inventory.h"
#include "tenant/sync/quota_ledger.h"
#include "tenant/sync/recorder.h"
#include "tenant/sync/synced_types.h"
#include "tenant/sync/syncer.h"

namespace postern::tenant::sync {

struct Priority {
  int64_t value = 0;
  bool preempts = true;
};

// What every part of the syncer works with.
struct Context {
  Context(const tenant::TenantSpec& itsTenantSpec, Settings itsSettings, kube::Api& tenantApi,
          kube::Api& hostApi, tenant::Hooks& hooks)
      : tenantSpec(itsTenantSpec),
        settings(std::move(itsSettings)),
        tenant(tenantApi, hooks, tenant::Direction::Up),
        host(hostApi, hooks, tenant::Direction::Down),
        trial(hostApi, hooks, tenant::Direction::Down, /*isDryRun=*/true),
        recorder(tenantApi) {}

  // Tells the tenant, and gives the error that has the job tried again.
  std::unexpected<Error> collision(const json::Value& object, const std::string& message) {
    recorder.warn(object, "NameCollision", message);
    return fail(Fault::Conflict, "{}", message);
  }

  const tenant::TenantSpec& tenantSpec;
  const Settings settings;
  const tenant::Names names{tenantSpec};
  const SyncedTypes types{tenantSpec};
  ClusterClient tenant;
  ClusterClient host;
  ClusterClient trial;  // The host's, in dry runs.
  Recorder recorder;
  WorkQueue queue;
  Inventory inventory{names, queue};
  // The UIDs of claims that the tenant was seen to delete. To forget one is to keep its data.
  ExpiringCache<bool> deletedClaims{settings.mostObjects, 24h};

  QuotaLedger ledger{parseQuota(tenantSpec.quota).value()};

  // Of objects that have no namespace.
  std::map<ObjectKey, json::Value> imported;               // As the tenant is to have them.
  std::map<ObjectType, const kube::Watch*> importWatches;  // On the host.
  std::set<std::string> ownIngressClasses;
  std::map<std::string, Priority> priorities;  // By the tenant's classes.
  std::set<std::string> prioritiesOnHost;
  std::map<std::string, json::Value> nodeFacts;
  std::map<std::string, std::string> uidsOfHostNamespaces;

  // From the control namespace.
  json::Value apiService;
  std::string dnsAddress;
  std::map<std::string, std::optional<Ip>> nodes;
  Signal addressesChanged;
};

// The tenant's own name for its API server.
inline ObjectName kubernetesService() { return {"default", "kubernetes"}; }
// Where it reads its quota.
inline ObjectKey quotaReport() { return {kQuotaType, {"kube-public", "quota"}}; }

}  // namespace postern::tenant::sync
