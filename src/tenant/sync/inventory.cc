#include "tenant/sync/inventory.h"

#include "tenant/sync/cluster_client.h"
#include "tenant/sync/pod/lifecycle.h"
#include "tenant/sync/pod/references.h"
#include "tenant/sync/pod/token_secret.h"

namespace postern::tenant::sync {
namespace {

// So that a pod's replacement does not cost the node its DaemonSets' pods.
constexpr Duration kNodeLinger = 10s;

}  // namespace

Inventory::Service Inventory::Service::of(const json::Value& service) {
  Service facts{json::text(service, "/spec/clusterIP")};
  if (facts.address == "None") facts.address.clear();
  for (const json::Value& port : json::items(service, "/spec/ports")) {
    facts.ports.push_back(
        {json::text(port, "/name"), json::text(port, "/protocol"), json::number(port, "/port")});
  }
  facts.needsEndpoints = kube::labelsAt(service, "/spec/selector").empty() &&
                         json::text(service, "/spec/type") != "ExternalName";
  return facts;
}

void Inventory::noteInTenant(const ObjectKey& objectKey, const json::Value* object) {
  const auto& [objectType, name] = objectKey;
  const std::string before = uidInTenant(objectKey);
  const std::string uid = object != nullptr ? uidOf(*object) : "";
  if (object != nullptr) {
    uidsInTenant_[objectKey] = uid;
  } else {
    uidsInTenant_.erase(objectKey);
    // A pod that waited for its copy need not.
    if (!name.inNamespace.empty()) wakeUsers(onHost(objectKey));
  }
  if (objectType == ObjectType::Pod) {
    notePod(name, object);
    if (!before.empty() && before != uid) {
      releaseNamesOf(name);
      queue_.add({ObjectType::Token, tokenSecretOf(names_, {name, before})});
    }
  } else if (objectType == ObjectType::Service) {
    services_.erase(name);
    if (object != nullptr) services_[name] = Service::of(*object);
    queue_.add({ObjectType::Endpoints, name});
  } else if (objectType == ObjectType::Endpoints) {
    forgetAddresses(name);
  } else if (objectType == ObjectType::Namespace) {
    namespaces_.erase(name.name);
    if (object != nullptr) namespaces_[name.name] = kube::labelsAt(*object, "/metadata/labels");
  }
  queue_.add(objectKey);
}

void Inventory::notePod(const ObjectName& pod, const json::Value* object) {
  std::vector<ObjectKey> references;
  for (const ObjectKey& used : object != nullptr ? referencesOf(*object) : std::set<ObjectKey>()) {
    references.push_back(onHost(used));
    if (!isUsed(used)) queue_.add(used);
    countUser(references.back(), pod, +1);
  }
  for (const ObjectKey& used : referencesOfPod_[pod]) countUser(used, pod, -1);
  referencesOfPod_[pod] = std::move(references);
  if (object == nullptr) referencesOfPod_.erase(pod);
}

void Inventory::noteOnHost(const ObjectKey& objectKey, const json::Value* object) {
  const auto wakeOwner = [&](const HostObject& found) {
    if (!found.tokensOf.name.empty()) {
      queue_.add(object != nullptr ? ObjectKey{ObjectType::Token, objectKey.name}
                                   : ObjectKey{ObjectType::Pod, found.tokensOf});
    }
    if (!found.owner) return;
    queue_.add({objectKey.objectType, found.owner->name});
    if (objectKey.objectType == ObjectType::Service)
      queue_.add({ObjectType::Endpoints, found.owner->name});
  };
  const bool isNew = !hostObjects_.contains(objectKey);
  std::optional<tenant::Owner> ownerBefore;
  if (const auto before = hostObjects_.extract(objectKey)) {
    --hostCounts_[objectKey.objectType];
    wakeOwner(before.mapped());
    ownerBefore = before.mapped().owner;
  }
  if (object != nullptr) {
    ++hostCounts_[objectKey.objectType];
    const HostObject& found = hostObjects_[objectKey] = {uidOf(*object), names_.ownerOf(*object),
                                                         podOfTokenSecret(*object).name};
    wakeOwner(found);
    if (isNew || found.owner != ownerBefore) wakeUsers(objectKey);
    if (isNew && !found.owner && objectKey.objectType == ObjectType::Endpoints) {
      const HostObject* service = findOnHost({ObjectType::Service, objectKey.name});
      if (service != nullptr && service->owner)
        queue_.add({ObjectType::Service, service->owner->name});
    }
  }
  if (objectKey.objectType == ObjectType::Pod) noteHostPod(objectKey.name, object);
}

void Inventory::noteHostPod(const ObjectName& onHost, const json::Value* object) {
  const auto before = hostPods_.extract(onHost);
  if (const auto owner = object != nullptr ? names_.ownerOf(*object) : std::nullopt) {
    const std::set<ObjectKey> references = referencesOf(*object);
    HostPod& pod = hostPods_[onHost] = {*owner, {references.begin(), references.end()}};
    if (!isOfDaemonSet(*object)) pod.node = json::text(*object, "/spec/nodeName");
    // A pod that has ended keeps its address in its status, while another pod may be given it.
    if (!hasEnded(*object) && !json::flag(*object, "/spec/hostNetwork")) {
      for (const json::Value& each : json::items(*object, "/status/podIPs")) {
        if (const auto ip = Ip::parse(json::text(each, "/ip"))) pod.addresses.push_back(*ip);
      }
    }
    if (before && before.mapped() == pod) return;
    count(pod, +1);
  }
  if (before) count(before.mapped(), -1);
}

void Inventory::count(const HostPod& pod, int change) {
  for (const ObjectKey& used : pod.references) {
    countUser(used, pod.owner.name, change);
    adjustCount(holders_, used, pod.owner.name, change);
  }
  for (const Ip& address : pod.addresses) {
    if (change > 0) {
      podsAt_.emplace(address, pod.owner);
    } else {
      const auto [first, last] = podsAt_.equal_range(address);
      podsAt_.erase(std::find_if(first, last, [&](auto& at) { return at.second == pod.owner; }));
    }
    for (auto it = endpointsAt_.lower_bound({address, {}});
         it != endpointsAt_.end() && it->first == address; ++it) {
      queue_.add({ObjectType::Endpoints, it->second});
    }
  }
  if (pod.node.empty()) return;
  const int pods = podsOn_[pod.node] += change;
  if (pods == change) queue_.add({ObjectType::Node, {"", pod.node}});
  if (pods > 0) return;
  podsOn_.erase(pod.node);
  queue_.addAfter({ObjectType::Node, {"", pod.node}}, kNodeLinger);
}

void Inventory::adjustCount(Users& users, const ObjectKey& onHost, const ObjectName& pod,
                            int change) {
  std::map<ObjectName, int>& pods = users[onHost];
  pods[pod] += change;
  if (pods[pod] == 0) pods.erase(pod);
  if (pods.empty()) users.erase(onHost);
}

void Inventory::holdNamesFor(const ObjectName& pod) {
  releaseNamesOf(pod);
  heldByPod_[pod] = referencesOfPod_.at(pod);
  for (const ObjectKey& used : heldByPod_[pod]) adjustCount(holders_, used, pod, +1);
}

void Inventory::releaseNamesOf(const ObjectName& pod) {
  const auto held = heldByPod_.extract(pod);
  if (!held) return;
  for (const ObjectKey& used : held.mapped()) adjustCount(holders_, used, pod, -1);
}

void Inventory::countUser(const ObjectKey& onHost, const ObjectName& pod, int change) {
  adjustCount(users_, onHost, pod, change);
  const HostObject* copy = change < 0 ? findOnHost(onHost) : nullptr;
  if (copy == nullptr || !copy->owner) return;
  if (const ObjectKey owner{onHost.objectType, copy->owner->name}; !isUsed(owner))
    queue_.add(owner);
}

void Inventory::wakeUsers(const ObjectKey& onHost) {
  const auto found = users_.find(onHost);
  if (found == users_.end()) return;
  for (const auto& user : found->second) queue_.add({ObjectType::Pod, user.first});
}

void Inventory::forgetHostNamespace(const std::string& hostNamespace) {
  for (const ObjectType objectType : kCopiedTypes) {
    for (;;) {
      const auto next = hostObjects_.lower_bound({objectType, {hostNamespace, ""}});
      if (next == hostObjects_.end() || next->first.objectType != objectType) break;
      if (next->first.name.inNamespace != hostNamespace) break;
      noteOnHost(ObjectKey(next->first), nullptr);
    }
  }
}

std::string Inventory::uidInTenant(const ObjectKey& objectKey) const {
  const auto found = uidsInTenant_.find(objectKey);
  return found != uidsInTenant_.end() ? found->second : "";
}

const Inventory::HostObject* Inventory::findOnHost(const ObjectKey& onHost) const {
  const auto found = hostObjects_.find(onHost);
  return found != hostObjects_.end() ? &found->second : nullptr;
}

bool Inventory::hasCopyOf(const ObjectKey& objectKey) const {
  const HostObject* copy = findOnHost(onHost(objectKey));
  return copy != nullptr && copy->owner && copy->owner->name == objectKey.name;
}

size_t Inventory::countOnHost(ObjectType objectType) const {
  const auto found = hostCounts_.find(objectType);
  return found != hostCounts_.end() ? found->second : 0;
}

bool Inventory::isUsed(const ObjectKey& objectKey) const {
  const auto found = users_.find(onHost(objectKey));
  if (found == users_.end()) return false;
  const auto user = found->second.lower_bound({objectKey.name.inNamespace, ""});
  return user != found->second.end() && user->first.inNamespace == objectKey.name.inNamespace;
}

bool Inventory::hasRival(const ObjectKey& objectKey) const {
  return hasRivalAmong(users_, objectKey);
}

bool Inventory::isHeldByRival(const ObjectKey& objectKey) const {
  return hasRivalAmong(holders_, objectKey);
}

bool Inventory::hasRivalAmong(const Users& users, const ObjectKey& objectKey) const {
  const auto found = users.find(onHost(objectKey));
  if (found == users.end()) return false;
  return found->second.begin()->first.inNamespace != objectKey.name.inNamespace ||
         found->second.rbegin()->first.inNamespace != objectKey.name.inNamespace;
}

const tenant::Owner* Inventory::podAt(const Ip& address, const ObjectName& forEndpoints) {
  if (endpointsAt_.emplace(address, forEndpoints).second)
    addressesOfEndpoints_.emplace(forEndpoints, address);
  const auto found = podsAt_.find(address);
  return found != podsAt_.end() ? &found->second : nullptr;
}

void Inventory::forgetAddresses(const ObjectName& endpoints) {
  while (const auto known = addressesOfEndpoints_.extract(endpoints))
    endpointsAt_.erase({known.mapped(), endpoints});
}

}  // namespace postern::tenant::sync
