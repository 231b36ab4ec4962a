#pragma once

#include "kube/api.h"
#include "kube/kubeconfig.h"
#include "tenant/data_dir.h"

// tenant/setup/ is `tenant init` and `tenant delete`, which make and remove a tenant's keys,
// namespaces and rights. They act as the host's administrator, so that `tenant run` needs only the
// narrow rights that they grant it.
namespace postern::tenant {

struct InitRequest {
  // As the operator gave it. What the host can say is added.
  TenantSpec tenantSpec;
  // The others keep the values that the tenant has.
  std::set<std::string> givenOptions;
  // What the data directory holds, and where it is. With no folder, only the host keeps the keys.
  Files files;
  std::string folder;
  kube::Kubeconfig admin;
  // Whether the directory may be that of a tenant which the host no longer has.
  bool restores = false;
  // Postern's, for the proof that the host enforces NetworkPolicy, which a new tenant needs.
  std::string probeImage;
  bool mayLackFence = false;
};

struct InitOutcome {
  // What the data directory should now hold.
  Files files;
  // For the operator, a line each.
  std::vector<std::string> report;
};

// Makes the tenant, or brings it in line with the tenant spec. It writes nothing until it has
// checked that all is the tenant's own, and can be run again after any failure.
Task<Result<InitOutcome>> initTenant(kube::Api& host, InitRequest request);

// What the host keeps of the tenant's data directory.
Task<Result<Files>> filesOnHost(kube::Api& host, std::string tenant);

// Gives the names of what it removed. Waits this long for the namespaces to go; with 0, not at all.
Task<Result<std::vector<std::string>>> deleteTenant(kube::Api& host, std::string tenant,
                                                    Duration patience);

}  // namespace postern::tenant
