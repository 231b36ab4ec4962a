#pragma once

#include "kube/api.h"
#include "kube/kubeconfig.h"
#include "tenant/tenant_spec.h"

namespace postern::tenant {

struct HostAccess {
  std::string kubeconfig;
  WallTime expiry;
};

// A kubeconfig of the tenant's account, for the server that `admin` leads to. It keeps the token
// in `present` while the host accepts that, until the last third of its life.
Task<Result<HostAccess>> hostAccessFor(kube::Api& host, const kube::Kubeconfig& admin,
                                       const TenantSpec& tenantSpec, std::string present);

}  // namespace postern::tenant
