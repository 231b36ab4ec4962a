#include "tenant/sync/kinds/services.h"

#include <algorithm>

#include "base/crypto.h"
#include "base/json_edit.h"
#include "tenant/sync/metadata.h"

namespace postern::tenant::sync {
namespace {

constexpr Duration kLongestHold = 1min;
constexpr size_t kMostHolds = 1024;

// A Service's address can change only by way of the type ExternalName. Its spec waits here
// meanwhile, so that a crash between the two writes loses nothing.
constexpr std::string_view kParkedSpec = "postern/parked-spec";
// On the copy: the hash of that spec, since any user could write the annotation.
constexpr std::string_view kParkedHash = "postern/parked-hash";
constexpr std::string_view kParkedName = "readdressing.invalid";
// The tenant's own DNS follows an alias. The host's ingress controller would, past every fence.
constexpr std::string_view kUnusedAlias = "unused.invalid";

bool isParked(const json::Value& service) {
  return json::text(service, "/spec/externalName") == kParkedName;
}

json::Value parkedSpecOf(const json::Value& service) {
  return json::parse(kube::annotationOf(service, kParkedSpec)).value_or(json::at(service, "/spec"));
}

json::Value specOf(const Pair& pair) {
  const bool isOurDoing =
      isParked(pair.object) && kube::annotationOf(pair.copy, kParkedHash) ==
                                   sha256(kube::annotationOf(pair.object, kParkedSpec));
  return isOurDoing ? parkedSpecOf(pair.object) : json::at(pair.object, "/spec");
}

bool needsParking(const json::Value& service, const json::Value& spec) {
  const auto changes = [&](std::string_view field) {
    const json::Value& present = json::at(json::at(service, "/spec"), field);
    return !present.is_null() && present != json::at(spec, field);
  };
  return changes("/clusterIP") || changes("/clusterIPs") || changes("/healthCheckNodePort");
}

bool isHeadless(const json::Value& spec) { return json::text(spec, "/clusterIP") == "None"; }
bool isAlias(const json::Value& spec) { return json::text(spec, "/type") == "ExternalName"; }

bool selectsPods(const json::Value& spec) {
  return !isAlias(spec) && !kube::labelsAt(spec, "/selector").empty();
}

void takeNodePorts(const json::Value& from, json::Value& to) {
  const bool checksHealth = !json::at(to, "/healthCheckNodePort").is_null();
  if (checksHealth || json::text(to, "/type") == "LoadBalancer")
    json::copy(from, to, {"/healthCheckNodePort"});
  json::forEach(to, "/ports/*", [&](json::Value& port) {
    json::remove(port, {"/nodePort"});
    for (const json::Value& other : json::items(from, "/ports")) {
      if (json::at(other, "/port") == json::at(port, "/port") &&
          json::at(other, "/protocol") == json::at(port, "/protocol")) {
        json::copy(other, port, {"/nodePort"});
      }
    }
  });
}

}  // namespace

void takeAllocations(const json::Value& from, json::Value& to) {
  json::copy(from, to, {"/clusterIP", "/clusterIPs", "/ipFamilies", "/ipFamilyPolicy"});
  takeNodePorts(from, to);
}

Result<> Services::hold(const ObjectName& name) {
  if (heldUntil_.size() >= kMostHolds)
    return fail(Fault::Busy, "{} Services are being created already", kMostHolds);
  heldUntil_[name] = Clock::now() + kLongestHold;
  context().queue.addAfter({kServiceType, name}, kLongestHold);
  return {};
}

void Services::release(const ObjectName& name) {
  heldUntil_.erase(name);
  // By the Service as it was before this write, a job could give its new addresses back.
  context().inventory.forget({kServiceType, name});
  context().queue.add({kServiceType, name});
}

bool Services::isWanted(const ObjectName& name) const { return name != metricsService(); }

bool Services::isOnHold(const ObjectName& name) {
  const auto held = heldUntil_.find(name);
  if (held == heldUntil_.end()) return false;
  const Duration left = held->second - Clock::now();
  if (left > 0s) {
    context().queue.addAfter({kServiceType, name}, left);
    return true;
  }
  heldUntil_.erase(held);
  return false;
}

bool Services::mayTakeOver(const Pair& pair) const {
  return context().names.ownerOf(pair.copy).has_value();
}

Task<Result<>> Services::clearAwayUnfit(Pair& pair) {
  const json::Value spec = specOf(pair);
  const json::Value& onHost = json::at(pair.copy, "/spec");
  if (onHost.is_null() || isAlias(onHost)) co_return {};
  // Kubernetes would leave the last selected addresses in place, also when other pods have them.
  const bool losesSelector = selectsPods(onHost) && !selectsPods(spec);
  if (!losesSelector && (isAlias(spec) || isHeadless(spec) == isHeadless(onHost))) co_return {};
  pair.formerCopy = std::exchange(pair.copy, nullptr);
  co_return co_await context().host.remove(kube::kServices, pair.formerCopy);
}

// What the host's controller made while the Service had a selector has not been vetted.
Task<Result<>> Services::removeStrayEndpoints(const Pair& pair) {
  const ObjectName name = kube::nameOf(pair.copy);
  const auto* known = context().inventory.findOnHost({kEndpointsType, name});
  if (known == nullptr || known->owner || selectsPods(json::at(pair.copy, "/spec"))) co_return {};
  CO_TRY_ASSIGN(json::Value stray, co_await context().host.read(kube::kEndpoints, name));
  if (stray.is_null() || context().names.ownerOf(stray)) co_return {};
  co_return co_await context().host.remove(kube::kEndpoints, std::move(stray));
}

Task<Result<bool>> Services::settle(Pair& pair) {
  if (isGoing(pair.copy)) co_return true;  // Its end brings us back.
  CO_TRY(co_await clearAwayUnfit(pair));
  co_return false;
}

// The address could be one that the host, or another tenant, is about to use.
Result<> Services::vetLoadBalancerIp(const Pair& pair, json::Value& spec) {
  const std::string wanted = json::text(spec, "/loadBalancerIP");
  const json::Value& onHost = json::at(pair.copy.is_null() ? pair.formerCopy : pair.copy, "/spec");
  if (wanted.empty() || wanted == json::text(onHost, "/loadBalancerIP")) return {};
  const auto ip = Ip::parse(wanted);
  const auto covers = [&](const Cidr& range) { return range.contains(*ip); };
  if (ip && std::ranges::any_of(context().settings.loadBalancerRanges, covers)) return {};
  if (pair.isTrial() && wanted != json::text(pair.before, "/spec/loadBalancerIP")) {
    return fail(Fault::Forbidden,
                "spec.loadBalancerIP is refused, unless the host's operator gives "
                "--allow-load-balancer-ip");
  }
  json::copy(onHost, spec, {"/loadBalancerIP"});
  context().recorder.warn(pair.object, "SyncPartial",
                          "spec.loadBalancerIP is left out on the host, unless its operator gives "
                          "--allow-load-balancer-ip");
  return {};
}

Task<Result<>> Services::translate(const Pair& pair, json::Value& draft) {
  json::Value spec = specOf(pair);
  if (!isParked(pair.object)) annotate(draft, kParkedHash, "");
  if (!json::items(spec, "/externalIPs").empty()) {
    co_return fail(Fault::Forbidden,
                   "spec.externalIPs is refused: it would take the host's traffic to those "
                   "addresses");
  }
  CO_TRY(vetLoadBalancerIp(pair, spec));
  if (pair.isTrial() && json::text(spec, "/type") == "LoadBalancer")
    CO_TRY(vetAnnotations(context().settings, pair.object, pair.before));
  if (isAlias(spec)) json::put(spec, "/externalName", json::Value(kUnusedAlias));
  const json::Value& onHost = json::at(pair.copy, "/spec");
  if (!isHeadless(spec)) json::remove(spec, {"/clusterIP", "/clusterIPs"});
  const json::Value& former = json::at(pair.formerCopy, "/spec");
  if (!isAlias(spec) && !isHeadless(spec) && !isHeadless(former))
    json::copy(former, spec, {"/clusterIP"});
  if (!isAlias(spec) && !isAlias(onHost) && !onHost.is_null()) {
    json::copy(onHost, spec, {"/clusterIP", "/externalIPs"});
    // A change of families has the host add or drop the second address.
    if (json::at(spec, "/ipFamilies") == json::at(onHost, "/ipFamilies"))
      json::copy(onHost, spec, {"/clusterIPs"});
    if (json::text(spec, "/type") == "LoadBalancer" &&
        json::at(spec, "/loadBalancerClass").is_null())
      json::copy(onHost, spec, {"/loadBalancerClass"});
  }
  if (const kube::Labels selector = kube::labelsAt(spec, "/selector"); !selector.empty()) {
    json::Object scoped{{tenant::kTenantLabel, context().tenantSpec.name},
                        {tenant::kNamespaceLabel, pair.name.inNamespace}};
    for (const auto& [key, value] : selector) scoped[context().names.labelKey(key)] = value;
    json::put(spec, "/selector", std::move(scoped));
  }
  json::put(draft, "/spec", std::move(spec));
  co_return {};
}

// The host has given a node port, or the former copy's address, to someone else.
bool Services::relax(const Pair& pair, const Error& refusal, json::Value& draft) const {
  const json::Value before = draft;
  if (refusal.fault == Fault::Invalid) {
    takeNodePorts(json::at(pair.copy, "/spec"), draft.at("spec"));
    if (pair.copy.is_null() && !isHeadless(draft.at("spec")))
      json::remove(draft, {"/spec/clusterIP"});
  } else if (refusal.cause == Cause::HealthCheckPortRefused) {
    // Kubernetes refuses this one port with a 500, after it has taken the others.
    json::copy(pair.copy, draft, {"/spec/healthCheckNodePort"});
  }
  return draft != before;
}

Task<Result<>> Services::reflect(Pair& pair) {
  CO_TRY(co_await removeStrayEndpoints(pair));
  json::Value spec = specOf(pair);
  // Otherwise what the host still has would undo the tenant's change.
  if (pair.isInLine || spec != json::at(pair.object, "/spec")) {
    takeAllocations(json::at(pair.copy, "/spec"), spec);
    if (needsParking(pair.object, spec)) {
      json::Value vouching = pair.copy;
      annotate(vouching, kParkedHash, sha256(json::serialize(json::at(pair.object, "/spec"))));
      CO_TRY(co_await context().host.update(kube::kServices, pair.copy, std::move(vouching)));
    }
    CO_TRY_ASSIGN(pair.object, co_await giveSpec(pair.object, std::move(spec)));
  }
  if (json::at(pair.object, "/spec/type") != json::at(pair.copy, "/spec/type")) co_return {};
  co_return co_await reflectStatus(kube::kServices, pair);
}

Task<Result<json::Value>> Services::giveSpec(json::Value service, json::Value spec) {
  if (needsParking(service, spec)) {
    json::Value parked = service;
    annotate(parked, kParkedSpec, json::serialize(json::at(service, "/spec")));
    json::put(parked, "/spec",
              json::Object{{"type", "ExternalName"}, {"externalName", kParkedName}});
    CO_TRY_ASSIGN(service, co_await context().tenant.update(kube::kServices, service, parked));
  }
  json::Value wanted = service;
  annotate(wanted, kParkedSpec, "");
  json::put(wanted, "/spec", std::move(spec));
  co_return co_await context().tenant.update(kube::kServices, std::move(service),
                                             std::move(wanted));
}

Task<Result<>> Services::reconcileKubernetes() {
  const json::Value onHost = json::at(context().apiService, "/spec");
  ClusterClient& tenant = context().tenant;
  CO_TRY_ASSIGN(json::Value service, co_await tenant.read(kube::kServices, kubernetesService()));
  if (service.is_null() || onHost.is_null()) co_return {};  // Each one's coming brings us back.
  json::Value spec = isParked(service) ? parkedSpecOf(service) : json::at(service, "/spec");
  json::copy(onHost, spec, {"/clusterIP", "/clusterIPs", "/ipFamilies", "/ipFamilyPolicy"});
  CO_TRY(co_await giveSpec(std::move(service), std::move(spec)));

  CO_TRY_ASSIGN(json::Value present, co_await tenant.read(kube::kEndpoints, kubernetesService()));
  json::Value endpoints = json::filledIn(R"({
    "apiVersion": "v1", "kind": "Endpoints",
    "metadata": {"namespace": "default", "name": "kubernetes"},
    "subsets": [{"addresses": [{"ip": "$address"}],
                 "ports": [{"name": "https", "port": 443, "protocol": "TCP"}]}]})",
                                         {{"address", json::text(onHost, "/clusterIP")}});
  if (!present.is_null()) json::copy(present, endpoints, {"/metadata"});
  CO_TRY(co_await tenant.write(kube::kEndpoints, std::move(present), std::move(endpoints)));
  co_return {};
}

}  // namespace postern::tenant::sync
