#pragma once

#include <map>
#include <set>

#include "base/address.h"
#include "tenant/names.h"
#include "tenant/sync/work_queue.h"

namespace postern::tenant::sync {

// What the watches have seen on both sides, as far as one object's sync depends on others. It holds
// names and a few facts, never an object's content. Each change wakes the jobs that it bears on.
class Inventory {
 public:
  // An object in one of the tenant's host namespaces.
  struct HostObject {
    std::string uid;
    std::optional<tenant::Owner> owner;
    ObjectName tokensOf;  // The pod, if it is a Secret that holds a pod's tokens.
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
  };

  Inventory(const tenant::Names& names, WorkQueue& queue) : names_(names), queue_(queue) {}

  // The object is null if it was deleted.
  void noteInTenant(const ObjectKey& objectKey, const json::Value* object);
  void noteOnHost(const ObjectKey& objectKey, const json::Value* object);
  void forgetHostNamespace(const std::string& hostNamespace);

  // Empty if the tenant has no such object.
  [[nodiscard]] std::string uidInTenant(const ObjectKey& objectKey) const;
  [[nodiscard]] const HostObject* findOnHost(const ObjectKey& onHost) const;
  [[nodiscard]] bool hasCopyOf(const ObjectKey& objectKey) const;
  [[nodiscard]] size_t countOnHost(ObjectType objectType) const;

  // Whether a pod refers to it, on either side.
  [[nodiscard]] bool isUsed(const ObjectKey& objectKey) const;
  // Whether a pod in another of the tenant's namespaces refers to the name that its copy would
  // have.
  [[nodiscard]] bool hasRival(const ObjectKey& objectKey) const;
  // The same, of the pods that are on the host or on their way there.
  [[nodiscard]] bool isHeldByRival(const ObjectKey& objectKey) const;
  // Counts the pod as on its way, until it is gone from the tenant.
  void holdNamesFor(const ObjectName& pod);

  // The running pod that has this address. Has the Endpoints looked at again when that changes.
  const tenant::Owner* podAt(const Ip& address, const ObjectName& forEndpoints);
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

  using Users = std::map<ObjectKey, std::map<ObjectName, int>>;  // Pods, by the host's name.

  static void adjustCount(Users& users, const ObjectKey& onHost, const ObjectName& pod, int change);
  [[nodiscard]] bool hasRivalAmong(const Users& users, const ObjectKey& objectKey) const;
  void releaseNamesOf(const ObjectName& pod);
  void notePod(const ObjectName& pod, const json::Value* object);
  void noteHostPod(const ObjectName& onHost, const json::Value* object);
  void count(const HostPod& pod, int change);
  void countUser(const ObjectKey& onHost, const ObjectName& pod, int change);
  void wakeUsers(const ObjectKey& onHost);
  void forgetAddresses(const ObjectName& endpoints);
  [[nodiscard]] ObjectKey onHost(const ObjectKey& objectKey) const {
    return {objectKey.objectType, names_.onHost(objectKey.name)};
  }

  const tenant::Names& names_;
  WorkQueue& queue_;

  std::map<ObjectKey, std::string> uidsInTenant_;
  std::map<ObjectName, std::vector<ObjectKey>> referencesOfPod_;  // By the host's names for them.
  std::map<ObjectName, Service> services_;
  std::map<std::string, kube::Labels> namespaces_;

  std::map<ObjectKey, HostObject> hostObjects_;
  std::map<ObjectType, size_t> hostCounts_;
  std::map<ObjectName, HostPod> hostPods_;

  Users users_;
  Users holders_;
  std::map<ObjectName, std::vector<ObjectKey>> heldByPod_;
  std::map<std::string, int> podsOn_;
  std::multimap<Ip, tenant::Owner> podsAt_;
  std::set<std::pair<Ip, ObjectName>> endpointsAt_;
  std::multimap<ObjectName, Ip> addressesOfEndpoints_;
};

}  // namespace postern::tenant::sync
