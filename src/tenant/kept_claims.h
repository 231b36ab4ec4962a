#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kube/kinds.h"

// A claim's copy stays on the host unless its tenant was seen to give the data up. The syncer marks
// the copies that it keeps, and the operator lists and deletes them.
namespace postern::tenant {

// On a copy whose claim is gone from the tenant: one of the two reasons below, and the time.
constexpr std::string_view kKeptAnnotation = "postern/kept";
constexpr std::string_view kKeptAtAnnotation = "postern/kept-at";
constexpr std::string_view kKeptAsRetained = "retained";
constexpr std::string_view kKeptAsMissing = "missing";
// On a copy whose volume the tenant has set to Retain, so that this outlasts the tenant's etcd.
constexpr std::string_view kReclaimAnnotation = "postern/reclaim-policy";

struct HostClaim {
  kube::ObjectName onHost;
  kube::ObjectName inTenant;  // Empty if it is no copy, such as the control plane's own.
  std::string size;
  std::string volume;
  bool isRetained = false;
  std::string kept;  // The reason, or empty.
  std::string keptAt;
  std::string uid;
  std::string version;
};

struct HostClaims {
  std::vector<std::string> namespaces;  // The tenant's, but for those that are being deleted.
  std::vector<HostClaim> claims;        // All that are in those, likewise.
};

// These take a client of the host's administrator.
Task<Result<HostClaims>> listHostClaims(kube::Api& host, std::string tenant);
// Fails if the claim has changed since it was listed, as it does when its tenant takes it back.
Task<Result<>> deleteKeptClaim(kube::Api& host, HostClaim claim);

}  // namespace postern::tenant
