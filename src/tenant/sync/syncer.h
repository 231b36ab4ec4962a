#pragma once

#include <map>
#include <memory>

#include "base/address.h"
#include "base/metrics.h"
#include "tenant/hooks.h"
#include "tenant/names.h"

// A tenant has no scheduler or kubelets of its own, so tenant/sync/ copies its pods, and what they
// need, to the host and brings their status back. Watches fill a WorkQueue, a Reconciler brings one
// object's copy in line, and kinds/ has what is particular to each kind.

namespace postern::tenant::sync {

using kube::ObjectName;

// What `tenant run` lets the operator choose about syncing.
struct Settings {
  // Keys of taints that no pod may tolerate, besides quarantine's and the control plane's.
  std::vector<std::string> protectedTaints;
  // Kinds of inline volume that pods may have besides the harmless ones, such as "csi".
  std::vector<std::string> allowedVolumes;
  // Keys that reach the host as they are, besides the harmless ones. "*" ends a prefix.
  std::vector<std::string> allowedAnnotations;
  std::vector<std::string> allowedLabels;
  // What a Service may ask for as its loadBalancerIP.
  std::vector<Cidr> loadBalancerRanges;
  // With a shell. If given, an init container puts a pod's full name in its hosts file.
  std::string hostsImage;
  // A token is replaced after half its life, or after this if that is sooner.
  Duration tokenRefresh = 30min;
  // Host copies of each kind. Past it, new ones are refused.
  size_t mostObjects = 20'000;
  // On the host, in multi-namespace mode. Each costs its API server about ten watches.
  size_t mostNamespaces = 100;
};

// The tenant's Service by which its API server calls the proxy for metrics.k8s.io.
inline ObjectName metricsService() { return {"kube-system", "postern-metrics"}; }

// A write to the tenant's API that has yet to be stored.
struct Write {
  std::string group;
  std::string resource;
  std::string subresource;
  json::Value object;
  json::Value before;  // Null for a creation.
  bool isDryRun = false;
};

struct VettedResource {
  std::string_view group;
  std::string_view resource;
  std::string_view version = "v1";
};

// Keeps the host's copies of a tenant's objects, and what comes back from them. On one loop.
class Syncer {
 public:
  // `tenant` is an administrator's client of the tenant's API server. All must outlive the syncer.
  Syncer(const tenant::TenantSpec& tenantSpec, Settings settings, kube::Api& tenant,
         kube::Api& host, tenant::Hooks& hooks);
  Syncer(const Syncer&) = delete;
  Syncer& operator=(const Syncer&) = delete;
  ~Syncer();

  // For ever.
  Task<> run();
  // Says what it has yet to list, or has stopped following.
  [[nodiscard]] Result<> checkReady() const;

  // Whose copy a host pod or claim is, as last seen. Null if it is not this tenant's.
  [[nodiscard]] const tenant::Owner* ownerOf(kube::Kind kind, const ObjectName& onHost) const;
  // The nodes that the tenant sees, each with its kubelet's Service address, if it has one.
  [[nodiscard]] const std::map<std::string, std::optional<Ip>>& nodes() const;
  // The Service that leads to the proxy, as last seen on the host. Null until then.
  [[nodiscard]] const json::Value& apiService() const;
  // Notified when `nodes` or `apiService` changes.
  Signal& addressesChanged();

  // What `vet` has something to say about, besides Services.
  [[nodiscard]] std::vector<VettedResource> vettedResources() const;
  // Fault::Forbidden or Fault::Invalid if the write could not take effect. Any other failure
  // leaves that open. The write must outlive the task.
  Task<Result<>> vet(const Write& write);

  // Has the host allocate the addresses and node ports of a Service that is about to be created, or
  // to stop being an ExternalName, and gives it back with them. The Service must have a name, and
  // hold no cluster IP but "None". A node port in it is asked for. If the tenant's Service does not
  // follow within a minute, the host's is put right, also after a crash.
  Task<Result<json::Value>> reserveService(json::Value service);
  // Puts it right at once, after the tenant's write has ended, well or badly.
  void releaseService(const ObjectName& service);

  // Counts, the queue, and what is failing and why. It holds no object's content.
  [[nodiscard]] json::Object describe() const;
  void report(metrics::Report& report) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace postern::tenant::sync
