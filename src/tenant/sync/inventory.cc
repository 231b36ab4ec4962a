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

void Inventory::noteInTenant(const Subject& subject, const json::Value* object) {
  const auto& [topic, name] = subject;
  const std::string before = uidInTenant(subject);
  const std::string uid = object != nullptr ? uidOf(*object) : "";
  if (object != nullptr) {
    uidsInTenant_[subject] = uid;
  } else {
    uidsInTenant_.erase(subject);
    // A pod that waited for its copy need not.
    if (!name.inNamespace.empty()) wakeUsers(onHost(subject));
  }
  if (topic == Topic::Pod) {
    notePod(name, object);
    if (!before.empty() && before != uid) {
      releaseNamesOf(name);
      queue_.add({Topic::Token, tokenSecretOf(names_, {name, before})});
    }
  } else if (topic == Topic::Service) {
    services_.erase(name);
    if (object != nullptr) services_[name] = Service::of(*object);
    queue_.add({Topic::Endpoints, name});
  } else if (topic == Topic::Endpoints) {
    forgetAddresses(name);
  } else if (topic == Topic::Namespace) {
    namespaces_.erase(name.name);
    if (object != nullptr) namespaces_[name.name] = kube::labelsAt(*object, "/metadata/labels");
  }
  queue_.add(subject);
}

void Inventory::notePod(const ObjectName& pod, const json::Value* object) {
  std::vector<Subject> references;
  for (const Subject& used : object != nullptr ? referencesOf(*object) : std::set<Subject>()) {
    references.push_back(onHost(used));
    if (!isUsed(used)) queue_.add(used);
    countUser(references.back(), pod, +1);
  }
  for (const Subject& used : referencesOfPod_[pod]) countUser(used, pod, -1);
  referencesOfPod_[pod] = std::move(references);
  if (object == nullptr) referencesOfPod_.erase(pod);
}

void Inventory::noteOnHost(const Subject& subject, const json::Value* object) {
  const auto wakeOwner = [&](const HostObject& found) {
    if (!found.tokensOf.name.empty()) {
      queue_.add(object != nullptr ? Subject{Topic::Token, subject.name}
                                   : Subject{Topic::Pod, found.tokensOf});
    }
    if (!found.owner) return;
    queue_.add({subject.topic, found.owner->name});
    if (subject.topic == Topic::Service) queue_.add({Topic::Endpoints, found.owner->name});
  };
  const bool isNew = !hostObjects_.contains(subject);
  std::optional<tenant::Owner> ownerBefore;
  if (const auto before = hostObjects_.extract(subject)) {
    --hostCounts_[subject.topic];
    wakeOwner(before.mapped());
    ownerBefore = before.mapped().owner;
  }
  if (object != nullptr) {
    ++hostCounts_[subject.topic];
    const HostObject& found = hostObjects_[subject] = {uidOf(*object), names_.ownerOf(*object),
                                                       podOfTokenSecret(*object).name};
    wakeOwner(found);
    if (isNew || found.owner != ownerBefore) wakeUsers(subject);
    if (isNew && !found.owner && subject.topic == Topic::Endpoints) {
      const HostObject* service = findOnHost({Topic::Service, subject.name});
      if (service != nullptr && service->owner) queue_.add({Topic::Service, service->owner->name});
    }
  }
  if (subject.topic == Topic::Pod) noteHostPod(subject.name, object);
}

void Inventory::noteHostPod(const ObjectName& onHost, const json::Value* object) {
  const auto before = hostPods_.extract(onHost);
  if (const auto owner = object != nullptr ? names_.ownerOf(*object) : std::nullopt) {
    const std::set<Subject> references = referencesOf(*object);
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
  for (const Subject& used : pod.references) {
    countUser(used, pod.owner.name, change);
    tally(holders_, used, pod.owner.name, change);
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
      queue_.add({Topic::Endpoints, it->second});
    }
  }
  if (pod.node.empty()) return;
  const int pods = podsOn_[pod.node] += change;
  if (pods == change) queue_.add({Topic::Node, {"", pod.node}});
  if (pods > 0) return;
  podsOn_.erase(pod.node);
  queue_.addAfter({Topic::Node, {"", pod.node}}, kNodeLinger);
}

void Inventory::tally(Users& users, const Subject& onHost, const ObjectName& pod, int change) {
  std::map<ObjectName, int>& pods = users[onHost];
  pods[pod] += change;
  if (pods[pod] == 0) pods.erase(pod);
  if (pods.empty()) users.erase(onHost);
}

void Inventory::holdNamesFor(const ObjectName& pod) {
  releaseNamesOf(pod);
  heldByPod_[pod] = referencesOfPod_.at(pod);
  for (const Subject& used : heldByPod_[pod]) tally(holders_, used, pod, +1);
}

void Inventory::releaseNamesOf(const ObjectName& pod) {
  const auto held = heldByPod_.extract(pod);
  if (!held) return;
  for (const Subject& used : held.mapped()) tally(holders_, used, pod, -1);
}

void Inventory::countUser(const Subject& onHost, const ObjectName& pod, int change) {
  tally(users_, onHost, pod, change);
  const HostObject* copy = change < 0 ? findOnHost(onHost) : nullptr;
  if (copy == nullptr || !copy->owner) return;
  if (const Subject owner{onHost.topic, copy->owner->name}; !isUsed(owner)) queue_.add(owner);
}

void Inventory::wakeUsers(const Subject& onHost) {
  const auto found = users_.find(onHost);
  if (found == users_.end()) return;
  for (const auto& user : found->second) queue_.add({Topic::Pod, user.first});
}

void Inventory::forgetHostNamespace(const std::string& hostNamespace) {
  for (const Topic topic : kCopiedTopics) {
    for (;;) {
      const auto next = hostObjects_.lower_bound({topic, {hostNamespace, ""}});
      if (next == hostObjects_.end() || next->first.topic != topic) break;
      if (next->first.name.inNamespace != hostNamespace) break;
      noteOnHost(Subject(next->first), nullptr);
    }
  }
}

std::string Inventory::uidInTenant(const Subject& subject) const {
  const auto found = uidsInTenant_.find(subject);
  return found != uidsInTenant_.end() ? found->second : "";
}

const Inventory::HostObject* Inventory::findOnHost(const Subject& onHost) const {
  const auto found = hostObjects_.find(onHost);
  return found != hostObjects_.end() ? &found->second : nullptr;
}

bool Inventory::hasCopyOf(const Subject& subject) const {
  const HostObject* copy = findOnHost(onHost(subject));
  return copy != nullptr && copy->owner && copy->owner->name == subject.name;
}

size_t Inventory::countOnHost(Topic topic) const {
  const auto found = hostCounts_.find(topic);
  return found != hostCounts_.end() ? found->second : 0;
}

bool Inventory::isUsed(const Subject& subject) const {
  const auto found = users_.find(onHost(subject));
  if (found == users_.end()) return false;
  const auto user = found->second.lower_bound({subject.name.inNamespace, ""});
  return user != found->second.end() && user->first.inNamespace == subject.name.inNamespace;
}

bool Inventory::hasRival(const Subject& subject) const { return hasRivalAmong(users_, subject); }

bool Inventory::isHeldByRival(const Subject& subject) const {
  return hasRivalAmong(holders_, subject);
}

bool Inventory::hasRivalAmong(const Users& users, const Subject& subject) const {
  const auto found = users.find(onHost(subject));
  if (found == users.end()) return false;
  return found->second.begin()->first.inNamespace != subject.name.inNamespace ||
         found->second.rbegin()->first.inNamespace != subject.name.inNamespace;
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
