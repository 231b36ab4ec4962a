#pragma once

#include <map>
#include <set>

#include "base/address.h"
#include "tenant/names.h"
#include "tenant/sync/recent_objects.h"
#include "tenant/sync/work_queue.h"

namespace postern::tenant::sync {

constexpr std::string_view kServiceNameLabel = "kubernetes.io/service-name";

// What the watches have seen on both sides, as far as one object's sync depends on others. It holds
// names and a few facts, and the content of only a few. Each change wakes the jobs that it bears
// on.
class Inventory {
 public:
  // An object in one of the tenant's host namespaces.
  struct HostObject {
    std::string uid;
    std::optional<tenant::Owner> owner;
    ObjectName tokensOf;  // The pod, if it is a Secret that holds a pod's tokens.
    uint64_t version = 0;
  };

  // One of the tenant's Services.
  struct Service {
    struct Port {
      std::string name;
      std::string protocol;
      int64_t number;
    };
    static Service of(const json::Value& service);

    std::string address;  // Empty if it has none.
    std::vector<Port> ports;
    bool needsEndpoints = false;
    bool isAlias = false;
  };

  Inventory(const tenant::Names& names, WorkQueue& queue) : names_(names), queue_(queue) {}

  // The object is null if it was deleted.
  void noteInTenant(const ObjectKey& objectKey, const json::Value* object);
  void noteOnHost(const ObjectKey& objectKey, const json::Value* object);
  // All of the tenant's of that type, or those in one namespace.
  void wakeAll(ObjectType objectType, const std::string& inNamespace = {});

  // An object and its copy, if both are at hand and no older than what the watches have shown.
  std::optional<std::pair<json::Value, json::Value>> recall(const ObjectKey& objectKey);
  void remember(const ObjectKey& objectKey, const json::Value& object, const json::Value& copy);
  void forget(const ObjectKey& objectKey);
  // From the host's watch, or from a job.
  bool hasHeardOf(const ObjectKey& onHost);

  // Empty if the tenant has no such object.
  [[nodiscard]] std::string uidInTenant(const ObjectKey& objectKey) const;
  [[nodiscard]] const HostObject* findOnHost(const ObjectKey& onHost) const;
  [[nodiscard]] bool hasCopyOf(const ObjectKey& objectKey) const;
  [[nodiscard]] size_t countOnHost(ObjectType objectType) const;
  [[nodiscard]] std::vector<ObjectKey> inHostNamespace(const std::string& hostNamespace) const;

  // Whether a pod refers to it, on either side, or an Ingress does.
  [[nodiscard]] bool isUsed(const ObjectKey& objectKey) const;
  // Whether a pod in another of the tenant's namespaces refers to the name that its copy would
  // have.
  [[nodiscard]] bool hasRival(const ObjectKey& objectKey) const;
  // The same, of the pods that are on the host or on their way there.
  [[nodiscard]] bool isHeldByRival(const ObjectKey& objectKey) const;
  // Counts the pod as on its way, until it is gone from the tenant.
  void holdNamesFor(const ObjectName& pod);

  // The running pod that has this address.
  [[nodiscard]] const tenant::Owner* podAt(const Ip& address) const;
  // Has the Endpoints or the slice looked at again when that changes.
  void followAddress(const Ip& address, const ObjectKey& follower);
  // The value of tenant::kIsolatedLabel for a pod of the tenant's. Empty if no policy selects it.
  [[nodiscard]] std::string_view isolationOf(const json::Value& pod) const;
  // Whether a pod runs there that is no DaemonSet's.
  [[nodiscard]] bool isNodeUsed(const std::string& node) const { return podsOn_.contains(node); }

  [[nodiscard]] const std::map<ObjectName, Service>& services() const { return services_; }
  [[nodiscard]] const std::map<std::string, kube::Labels>& namespaces() const {
    return namespaces_;
  }

 private:
  struct HostPod {
    bool operator==(const HostPod&) const = default;

    tenant::Owner owner;
    std::vector<ObjectKey> references;
    std::vector<Ip> addresses;
    std::string node;
  };

  struct TenantObject {
    std::string uid;
    uint64_t version = 0;
  };
  struct Policy {
    bool operator==(const Policy&) const = default;

    json::Value podSelector;
    std::vector<std::string> types;
  };

  using Users = std::map<ObjectKey, std::map<ObjectName, int>>;  // Pods, by the host's name.

  static void adjustCount(Users& users, const ObjectKey& onHost, const ObjectName& pod, int change);
  [[nodiscard]] bool hasRivalAmong(const Users& users, const ObjectKey& objectKey) const;
  void releaseNamesOf(const ObjectName& pod);
  void notePod(const ObjectName& pod, const json::Value* object);
  void notePolicy(const ObjectName& name, const json::Value* object);
  void noteNeeds(const ObjectKey& user, const json::Value* object);
  void noteHostPod(const ObjectName& onHost, const json::Value* object);
  void count(const HostPod& pod, int change);
  void countUser(const ObjectKey& onHost, const ObjectName& pod, int change);
  void wakeUsers(const ObjectKey& onHost);
  void forgetAddresses(const ObjectKey& follower);
  [[nodiscard]] ObjectKey onHost(const ObjectKey& objectKey) const {
    return {objectKey.objectType, names_.onHost(objectKey.name)};
  }

  const tenant::Names& names_;
  WorkQueue& queue_;

  RecentObjects recentInTenant_;
  RecentObjects recentOnHost_;

  std::map<ObjectKey, TenantObject> tenantObjects_;
  std::map<ObjectName, std::vector<ObjectKey>> referencesOfPod_;  // By the host's names for them.
  std::map<ObjectName, Service> services_;
  std::map<std::string, kube::Labels> namespaces_;
  std::map<ObjectName, Policy> policies_;
  // What Ingresses and slices refer to, by the host's names for them, and the reverse.
  std::map<ObjectKey, std::vector<ObjectKey>> needs_;
  std::map<ObjectKey, std::set<ObjectKey>> neededBy_;

  std::map<ObjectKey, HostObject> hostObjects_;
  std::map<ObjectType, size_t> hostCounts_;
  std::map<ObjectName, HostPod> hostPods_;

  Users users_;
  Users holders_;
  std::map<ObjectName, std::vector<ObjectKey>> heldByPod_;
  std::map<std::string, int> podsOn_;
  std::multimap<Ip, tenant::Owner> podsAt_;
  std::set<std::pair<Ip, ObjectKey>> followersAt_;
  std::multimap<ObjectKey, Ip> addressesFollowed_;
};

}  // namespace postern::tenant::sync
