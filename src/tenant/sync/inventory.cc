#include "tenant/sync/inventory.h"

#include <algorithm>

#include "tenant/sync/cluster_client.h"
#include "tenant/sync/kinds/ingress_references.h"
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
  facts.isAlias = json::text(service, "/spec/type") == "ExternalName";
  facts.needsEndpoints = kube::labelsAt(service, "/spec/selector").empty() && !facts.isAlias;
  return facts;
}

void Inventory::noteInTenant(const ObjectKey& objectKey, const json::Value* object) {
  const auto& [objectType, name] = objectKey;
  recentInTenant_.note(objectKey, object);
  const std::string before = uidInTenant(objectKey);
  const std::string uid = object != nullptr ? uidOf(*object) : "";
  if (object != nullptr) {
    tenantObjects_[objectKey] = {uid, kube::versionOf(*object)};
  } else {
    tenantObjects_.erase(objectKey);
    // A pod that waited for its copy need not.
    if (!name.inNamespace.empty()) wakeUsers(onHost(objectKey));
  }
  if (objectType == kPodType) {
    notePod(name, object);
    if (!before.empty() && before != uid) {
      releaseNamesOf(name);
      queue_.add({kTokenType, tokenSecretOf(names_, {name, before})});
    }
  } else if (objectType == kServiceType) {
    services_.erase(name);
    if (object != nullptr) services_[name] = Service::of(*object);
    queue_.add({kEndpointsType, name});
  } else if (objectType == kEndpointsType) {
    forgetAddresses(objectKey);
  } else if (objectType == kSliceType || objectType == kIngressType) {
    forgetAddresses(objectKey);
    noteNeeds(objectKey, object);
  } else if (objectType == kPolicyType) {
    notePolicy(name, object);
  } else if (objectType == kNamespaceType) {
    wakeAll(kPolicyType);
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

void Inventory::notePolicy(const ObjectName& name, const json::Value* object) {
  const auto before = policies_.extract(name);
  if (object != nullptr) {
    const Policy& policy = policies_[name] = {json::at(*object, "/spec/podSelector"),
                                              json::texts(*object, "/spec/policyTypes")};
    if (before && before.mapped() == policy) return;
  }
  wakeAll(kPodType, name.inNamespace);
}

void Inventory::noteNeeds(const ObjectKey& user, const json::Value* object) {
  for (const ObjectKey& used : needs_[user]) {
    neededBy_[used].erase(user);
    if (neededBy_[used].empty()) neededBy_.erase(used);
    if (const HostObject* copy = findOnHost(used); copy != nullptr && copy->owner)
      queue_.add({used.objectType, copy->owner->name});
  }
  needs_.erase(user);
  if (object == nullptr) return;
  const auto need = [&](ObjectType objectType, const json::Value& name) {
    const ObjectKey used{objectType, {user.name.inNamespace, json::text(name, "")}};
    neededBy_[needs_[user].emplace_back(onHost(used))].insert(user);
    if (objectType == kSecretType) queue_.add(used);
  };
  if (user.objectType == kSliceType)
    return need(kServiceType, json::Value(kube::labelOf(*object, kServiceNameLabel)));
  json::Value ingress = *object;
  forEachReferenceOfIngress(ingress, need);
}

void Inventory::wakeAll(ObjectType objectType, const std::string& inNamespace) {
  for (auto next = tenantObjects_.lower_bound({objectType, {inNamespace, ""}});
       next != tenantObjects_.end() && next->first.objectType == objectType &&
       (inNamespace.empty() || next->first.name.inNamespace == inNamespace);
       ++next) {
    queue_.add(next->first);
  }
}

void Inventory::noteOnHost(const ObjectKey& objectKey, const json::Value* object) {
  const auto wakeOwner = [&](const HostObject& found) {
    if (!found.tokensOf.name.empty()) {
      queue_.add(object != nullptr ? ObjectKey{kTokenType, objectKey.name}
                                   : ObjectKey{kPodType, found.tokensOf});
    }
    if (!found.owner) return;
    queue_.add({objectKey.objectType, found.owner->name});
    if (objectKey.objectType == kServiceType) queue_.add({kEndpointsType, found.owner->name});
  };
  recentOnHost_.note(objectKey, object);
  const bool isNew = !hostObjects_.contains(objectKey);
  std::optional<tenant::Owner> ownerBefore;
  if (const auto before = hostObjects_.extract(objectKey)) {
    --hostCounts_[objectKey.objectType];
    wakeOwner(before.mapped());
    ownerBefore = before.mapped().owner;
  }
  if (object != nullptr) {
    ++hostCounts_[objectKey.objectType];
    const HostObject& found =
        hostObjects_[objectKey] = {uidOf(*object), names_.ownerOf(*object),
                                   podOfTokenSecret(*object).name, kube::versionOf(*object)};
    wakeOwner(found);
    if (isNew || found.owner != ownerBefore) wakeUsers(objectKey);
    if (isNew && !found.owner && objectKey.objectType == kEndpointsType) {
      const HostObject* service = findOnHost({kServiceType, objectKey.name});
      if (service != nullptr && service->owner) queue_.add({kServiceType, service->owner->name});
    }
  }
  if (objectKey.objectType == kPodType) noteHostPod(objectKey.name, object);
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
    for (auto it = followersAt_.lower_bound({address, {kPodType, {}}});
         it != followersAt_.end() && it->first == address; ++it) {
      queue_.add(it->second);
    }
  }
  if (pod.node.empty()) return;
  const int pods = podsOn_[pod.node] += change;
  if (pods == change) queue_.add({kNodeType, {"", pod.node}});
  if (pods > 0) return;
  podsOn_.erase(pod.node);
  queue_.addAfter({kNodeType, {"", pod.node}}, kNodeLinger);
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
  if (const auto needing = neededBy_.find(onHost); needing != neededBy_.end()) {
    for (const ObjectKey& user : needing->second) queue_.add(user);
  }
  const auto found = users_.find(onHost);
  if (found == users_.end()) return;
  for (const auto& user : found->second) queue_.add({kPodType, user.first});
}

std::vector<ObjectKey> Inventory::inHostNamespace(const std::string& hostNamespace) const {
  std::vector<ObjectKey> all;
  for (const auto& [objectType, count] : hostCounts_) {
    for (auto next = hostObjects_.lower_bound({objectType, {hostNamespace, ""}});
         next != hostObjects_.end() && next->first.objectType == objectType &&
         next->first.name.inNamespace == hostNamespace;
         ++next) {
      all.push_back(next->first);
    }
  }
  return all;
}

std::optional<std::pair<json::Value, json::Value>> Inventory::recall(const ObjectKey& objectKey) {
  const ObjectKey copyKey = onHost(objectKey);
  const auto own = tenantObjects_.find(objectKey);
  const HostObject* copy = findOnHost(copyKey);
  if (own == tenantObjects_.end() || copy == nullptr ||
      copy->owner != tenant::Owner{objectKey.name, own->second.uid})
    return std::nullopt;
  std::pair both(recentInTenant_.recall(objectKey, own->second.version),
                 recentOnHost_.recall(copyKey, copy->version));
  if (uidOf(both.first) != own->second.uid || uidOf(both.second) != copy->uid) return std::nullopt;
  return both;
}

// Only the kinds that are many. A claim has data to lose by a mistake.
void Inventory::remember(const ObjectKey& objectKey, const json::Value& object,
                         const json::Value& copy) {
  if (objectKey.objectType > kServiceType || copy.is_null()) return;
  recentInTenant_.remember(objectKey, object);
  recentOnHost_.remember(onHost(objectKey), copy);
}

void Inventory::forget(const ObjectKey& objectKey) { recentInTenant_.forget(objectKey); }

std::string Inventory::uidInTenant(const ObjectKey& objectKey) const {
  const auto found = tenantObjects_.find(objectKey);
  return found != tenantObjects_.end() ? found->second.uid : "";
}

const Inventory::HostObject* Inventory::findOnHost(const ObjectKey& onHost) const {
  const auto found = hostObjects_.find(onHost);
  return found != hostObjects_.end() ? &found->second : nullptr;
}

bool Inventory::hasHeardOf(const ObjectKey& onHost) {
  return hostObjects_.contains(onHost) || recentOnHost_.contains(onHost);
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
  const ObjectKey copy = onHost(objectKey);
  const auto isBeside = [&](const ObjectKey& one) {
    return one.name.inNamespace == objectKey.name.inNamespace;
  };
  const auto needing = neededBy_.find(copy);
  if (needing != neededBy_.end() && std::ranges::any_of(needing->second, isBeside)) return true;
  const auto found = users_.find(copy);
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

const tenant::Owner* Inventory::podAt(const Ip& address) const {
  const auto found = podsAt_.find(address);
  return found != podsAt_.end() ? &found->second : nullptr;
}

void Inventory::followAddress(const Ip& address, const ObjectKey& follower) {
  if (followersAt_.emplace(address, follower).second) addressesFollowed_.emplace(follower, address);
}

void Inventory::forgetAddresses(const ObjectKey& follower) {
  while (const auto known = addressesFollowed_.extract(follower))
    followersAt_.erase({known.mapped(), follower});
}

std::string_view Inventory::isolationOf(const json::Value& pod) const {
  const std::string inNamespace = kube::nameOf(pod).inNamespace;
  const kube::Labels labels = kube::labelsAt(pod, "/metadata/labels");
  std::set<std::string_view> types;
  for (auto next = policies_.lower_bound({inNamespace, ""});
       next != policies_.end() && next->first.inNamespace == inNamespace; ++next) {
    const Policy& policy = next->second;
    if (kube::selects(policy.podSelector, labels))
      types.insert(policy.types.begin(), policy.types.end());
  }
  if (types.size() > 1) return "Both";
  return types.empty() ? "" : *types.begin();
}

}  // namespace postern::tenant::sync
