// A Service has the host's addresses from its first answer on. A dry run shows that the tenant's
// API server will take the write. During the real one it calls the webhook, which then has the host
// allocate them.

#include <algorithm>

#include "base/json_edit.h"
#include "base/scope_exit.h"
#include "tenant/proxy/handlers.h"

namespace postern::tenant::proxy {
namespace {

// The same for the dry run's Service and the real one, though their names may be made up.
ObjectName keyOfWrite(const json::Value& service) {
  ObjectName key = kube::nameOf(service);
  if (std::string stem = json::text(service, "/metadata/generateName"); !stem.empty())
    key.name = std::move(stem);
  return key;
}

bool needsAllocation(const json::Value& spec, const json::Value& before) {
  const std::string type = json::text(spec, "/type");
  if (type == "ExternalName" || json::text(spec, "/clusterIP") == "None") return false;
  const auto changes = [&](std::string_view field) {
    return json::at(spec, field) != json::at(before, field);
  };
  if (json::text(before, "/clusterIP").empty() || changes("/ipFamilies") ||
      changes("/ipFamilyPolicy"))
    return true;
  return type != "ClusterIP" &&
         std::ranges::any_of(std::array{"/type", "/ports", "/externalTrafficPolicy",
                                        "/healthCheckNodePort", "/allocateLoadBalancerNodePorts"},
                             changes);
}

// It could be one that the host is about to need.
Result<> checkNoAddressIsChosen(const sync::Write& write) {
  if (!json::text(write.before, "/spec/clusterIP").empty()) return {};  // It cannot change.
  for (const std::string_view field : {"/spec/clusterIP", "/spec/clusterIPs/0"}) {
    const std::string address = json::text(write.object, field);
    if (address.empty() || address == "None") continue;
    return fail(Fault::Invalid,
                "spec.clusterIP cannot be chosen in a virtual cluster, since the host allocates "
                "it; leave it out, or make it None");
  }
  return {};
}

// A refusal by the syncer, the operator's hook or a quota is the tenant's to read. One that names
// Postern's account is about that account's rights.
Error reservationFailure(const Clusters& clusters, const Error& error, const ObjectName& service) {
  const std::string doing = "allocate addresses for Service " + service.text();
  const bool namesAccount = error.message.contains("system:serviceaccount:");
  if (error.fault != Fault::Forbidden || namesAccount)
    return hostFailure(error, doing, clusters.names, service);
  return {error.fault, clusters.names.inTenantsWords(service, error.message)};
}

}  // namespace

Reply writeService(Clusters& clusters, auth::Call& call) {
  CO_TRY_ASSIGN(const Question write, co_await readWrite(call));
  CO_TRY_ASSIGN(const Answer trial, co_await askAsCaller(clusters, call, asDryRun(write)));
  if (trial.status / 100 != 2) co_return trial.toResponse();
  CO_TRY_ASSIGN(const json::Value tried, json::parse(trial.body));
  const ObjectName key = keyOfWrite(tried);
  const ObjectName name = kube::nameOf(tried);
  while (!clusters.serviceWrites.emplace(key, name.name).second)
    co_await clusters.serviceWriteEnded.wait();
  const ScopeExit end([&] {
    clusters.serviceWrites.erase(key);
    clusters.serviceWriteEnded.notify();
    clusters.syncer.releaseService(name);
  });
  co_return co_await passOn(clusters, call, write);
}

Task<Result<bool>> reserveAddresses(Clusters& clusters, sync::Write& write) {
  CO_TRY(checkNoAddressIsChosen(write));
  const auto tried = clusters.serviceWrites.find(keyOfWrite(write.object));
  if (write.isDryRun || tried == clusters.serviceWrites.end() ||
      !needsAllocation(json::at(write.object, "/spec"), json::at(write.before, "/spec")))
    co_return false;
  if (kube::nameOf(write.object).name.empty())
    json::put(write.object, "/metadata/name", json::Value(tried->second));
  if (kube::nameOf(write.object).name != tried->second) co_return false;
  auto reserved = co_await clusters.syncer.reserveService(write.object);
  if (!reserved)
    co_return fail(reservationFailure(clusters, reserved.error(), kube::nameOf(write.object)));
  write.object = *std::move(reserved);
  co_return true;
}

}  // namespace postern::tenant::proxy
