// Pods go down once, and are never run again. Where they run, and how they fare, comes up.

#include "base/json_edit.h"
#include "tenant/isolation.h"
#include "tenant/quota.h"
#include "tenant/sync/imports.h"
#include "tenant/sync/metadata.h"
#include "tenant/sync/pod/changes.h"
#include "tenant/sync/pod/downward_api.h"
#include "tenant/sync/pod/lifecycle.h"
#include "tenant/sync/pod/newer_fields.h"
#include "tenant/sync/pod/reference_checks.h"
#include "tenant/sync/pod/refusals.h"
#include "tenant/sync/pod/resize.h"
#include "tenant/sync/pod/spec.h"
#include "tenant/sync/priorities.h"
#include "tenant/sync/tokens.h"
#include "tenant/sync/translation.h"

namespace postern::tenant::sync {
namespace {

// Set by the syncer's Binding, to the pod's UID, so that a pod made from this one lacks it.
constexpr std::string_view kBoundAnnotation = "postern/bound";

int64_t graceOf(const json::Value& going) {
  return json::number(going, "/metadata/deletionGracePeriodSeconds");
}

std::string controllerKindOf(const json::Value& pod) {
  for (const json::Value& owner : json::items(pod, "/metadata/ownerReferences")) {
    if (json::flag(owner, "/controller")) return json::text(owner, "/kind");
  }
  return "";
}

void labelIsolation(const Context& context, const json::Value& pod, json::Value& draft) {
  json::Object& labels = draft.at_pointer("/metadata/labels").as_object();
  labels.erase(tenant::kIsolatedLabel);
  if (const std::string_view how = context.inventory.isolationOf(pod); !how.empty())
    labels[tenant::kIsolatedLabel] = how;
}

// `kubectl drain` evicts only pods that have a controller. A copy goes with its namespace anyway.
void giveController(const Context& context, json::Value& draft) {
  const auto home = context.uidsOfHostNamespaces.find(kube::nameOf(draft).inNamespace);
  if (home == context.uidsOfHostNamespaces.end() || !controllerKindOf(draft).empty()) return;
  const json::Object owner{{"apiVersion", "v1"},
                           {"kind", "Namespace"},
                           {"name", home->first},
                           {"uid", home->second},
                           {"controller", true}};
  prependTo(draft, "/metadata/ownerReferences", json::Array(1, owner));
}

bool hasContainerLike(const json::Array& containers, const json::Value& one) {
  return std::ranges::any_of(containers, [&](const json::Value& other) {
    return json::at(one, "/name") == json::at(other, "/name");
  });
}

constexpr std::string_view kEphemeralContainers = "/spec/ephemeralContainers";

class Pods final : public Translation {
 public:
  using Translation::Translation;

  [[nodiscard]] bool mayBeNew(const json::Value& pod) const override {
    return kube::annotationOf(pod, kBoundAnnotation) != uidOf(pod) &&
           json::at(pod, "/status/startTime").is_null() && !isGoing(pod);
  }

  Task<Result<bool>> settle(Pair& pair) override {
    if (pair.copy.is_null()) {
      if (mayBeNew(pair.object)) co_return hasEnded(pair.object);
      CO_TRY(co_await finish(pair.object));
      co_return true;
    }
    if (!isGoing(pair.copy) && !hasEnded(pair.copy) && !checkNoIntruder(context(), pair.object)) {
      CO_TRY(co_await context().host.remove(kube::kPods, pair.copy, 1));
      co_return true;
    }
    if (isGoing(pair.object)) {
      // With no grace the host would forget the pod before its kubelet has stopped it.
      CO_TRY(co_await context().host.remove(kube::kPods, pair.copy,
                                            std::max<int64_t>(graceOf(pair.object), 1)));
    } else if (isGoing(pair.copy)) {
      CO_TRY(co_await context().tenant.remove(kube::kPods, pair.object, graceOf(pair.copy)));
    }
    if (isGoing(pair.object) == isGoing(pair.copy)) co_return false;
    co_return true;  // That write brings us back.
  }

  Task<Result<>> translate(const Pair& pair, json::Value& draft) override {
    CO_TRY(vetPodSpec(json::at(pair.object, "/spec"), context().settings));
    if (pair.copy.is_null()) {
      CO_TRY(co_await draftNew(pair, draft));
    } else {
      json::copy(pair.copy, draft, {"/spec"});
      applyChanges(pair.object, draft);
    }
    rememberChangeable(pair.object, draft);
    if (!remembersResources(draft)) rememberResources(pair.object, draft);
    listOwnContainers(pair.object, pair.copy, draft);
    annotateForDownwardApi(pair.object, draft);
    annotate(draft, kControllerAnnotation, controllerKindOf(pair.object));
    labelIsolation(context(), pair.object, draft);
    giveController(context(), draft);
    co_return {};
  }

  void safeguard(const Pair& pair, const Error& /*failure*/, json::Value& copy) override {
    labelIsolation(context(), pair.object, copy);
    giveController(context(), copy);
  }

  Task<Result<>> vetPart(const Pair& pair, std::string_view subresource) override {
    if (pair.copy.is_null()) co_return {};
    Pair tried = pair;
    co_return co_await (subresource == "resize" ? resize(tried) : passEphemeralContainers(tried));
  }

  Task<Result<>> reflect(Pair& pair) override {
    const std::string node = json::text(pair.copy, "/spec/nodeName");
    const std::string bound = json::text(pair.object, "/spec/nodeName");
    if (bound.empty() && !node.empty())
      co_return isGoing(pair.object) ? Result<>() : co_await bind(pair, node);

    CO_TRY(co_await takeTopologyLabels(pair));
    const Result<> resized = co_await passResize(pair);
    CO_TRY(co_await takeStatus(pair, resized));
    if (bound != node) {
      context().recorder.warn(pair.object, "SyncRefused",
                              "its Binding has no effect: the host's scheduler chooses its node");
    }
    if (isGoing(pair.object) || hasEnded(pair.copy)) co_return {};
    CO_TRY(co_await passGates(pair));
    CO_TRY(co_await provideTokens(context(), pair.object));
    CO_TRY(co_await passEphemeralContainers(pair));
    co_return resized;
  }

 private:
  ClusterClient& hostFor(const Pair& pair) {
    return pair.isTrial() ? context().trial : context().host;
  }

  Task<Result<>> draftNew(const Pair& pair, json::Value& draft) {
    const json::Value& own = json::at(pair.object, "/spec");
    CO_TRY(vetNewPodSpec(own));
    CO_TRY(chooseClass(context(), kRuntimeClassType, json::text(own, "/runtimeClassName")));
    CO_TRY_ASSIGN(const std::string priority,
                  classOnHost(context(), priorityOfPod(context(), own)));
    CO_TRY_ASSIGN(json::Value spec, co_await prepareSpec(pair));
    json::remove(spec, {"/ephemeralContainers"});
    // The quota must count what the host would add, also for a write that no webhook saw.
    addDefaultResources(spec, context().tenantSpec);
    // The class may be on its way to the host.
    if (!priority.empty() && !pair.isTrial())
      json::put(spec, "/priorityClassName", json::Value(priority));
    json::put(draft, "/spec", std::move(spec));
    CO_TRY(co_await checkHostKeepsNewerFields(context().host.api(), draft));
    if (!pair.isTrial()) CO_TRY(co_await provideTokens(context(), pair.object));
    co_return {};
  }

  Task<Result<>> takeStatus(Pair& pair, const Result<>& resized) {
    json::Value status = statusInTenant(context().names, pair.object, pair.copy);
    if (resized && status == json::at(pair.object, "/status")) co_return {};
    json::Value wanted = pair.object;
    json::put(wanted, "/status", std::move(status));
    if (!resized && resized.error().fault == Fault::Forbidden) {
      markResizeInfeasible(wanted, resized.error().message);
    } else if (!resized) {
      json::copy(pair.object, wanted, {"/status/observedGeneration"});
    }
    CO_TRY_ASSIGN(pair.object, co_await context().tenant.update(kube::kPods, pair.object,
                                                                std::move(wanted), "status"));
    co_return {};
  }

  Task<Result<>> takeTopologyLabels(Pair& pair) {
    kube::Labels labels = kube::labelsAt(pair.object, "/metadata/labels");
    bool isChanged = false;
    for (const std::string_view key : kTopologyLabels) {
      const std::string value = kube::labelOf(pair.copy, key);
      if (!value.empty()) isChanged |= labels.emplace(key, value).second;
    }
    if (!isChanged) co_return {};
    json::Value wanted = pair.object;
    json::put(wanted, "/metadata/labels", kube::toJson(labels));
    CO_TRY_ASSIGN(pair.object, co_await context().tenant.update(kube::kPods, pair.object, wanted));
    co_return {};
  }

  Task<Result<>> passResize(Pair& pair) {
    if (isGoing(pair.object) || hasEnded(pair.copy) || !isResized(pair.object, pair.copy))
      co_return {};
    CO_TRY(co_await resize(pair));
    json::Value wanted = pair.copy;
    rememberResources(pair.object, wanted);
    CO_TRY_ASSIGN(pair.copy,
                  co_await context().host.update(kube::kPods, pair.copy, std::move(wanted)));
    co_return {};
  }

  // Fault::Forbidden if the host will not have it.
  Task<Result<>> resize(Pair& pair) {
    json::Value wanted = pair.copy;
    applyResize(pair.object, wanted);
    const ObjectKey onHost{kPodType, kube::nameOf(wanted)};
    CO_TRY(context().ledger.check(onHost, wanted));
    if (pair.stage <= Pair::Stage::Admission) context().ledger.promise(onHost, wanted);
    auto written =
        co_await hostFor(pair).update(kube::kPods, pair.copy, std::move(wanted), "resize");
    if (!written) {
      Error error = written.error();
      error.message = context().names.inTenantsWords(pair.name, error.message);
      const bool isRefused = error.fault == Fault::Invalid || error.fault == Fault::NotFound;
      if (error.fault == Fault::NotFound) error.message += " (that needs Kubernetes 1.33)";
      co_return error.as(isRefused ? Fault::Forbidden : error.fault)
          .within("resizing it on the host");
    }
    pair.copy = *std::move(written);
    co_return {};
  }

  // As a kubelet would, since Jobs wait for a pod's last phase.
  Task<Result<>> finish(json::Value pod) {
    ClusterClient& tenant = context().tenant;
    if (!hasEnded(pod)) {
      json::Value failed = pod;
      json::put(failed, "/status/phase", "Failed");
      json::put(failed, "/status/message", "The pod is gone from the host.");
      const auto written = co_await tenant.update(kube::kPods, pod, std::move(failed), "status");
      if (!written && written.error().fault != Fault::NotFound) co_return fail(written.error());
    }
    co_return co_await tenant.remove(kube::kPods, std::move(pod), 0);
  }

  Task<Result<>> bind(const Pair& pair, const std::string& node) {
    if (!isOfDaemonSet(pair.copy) &&
        context().inventory.uidInTenant({kNodeType, {"", node}}).empty())
      co_return fail(Fault::Unavailable, "its Node {} is not there yet", node);
    json::Value binding = json::filledIn(
        R"({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "$name", "uid": "$uid"},
            "target": {"kind": "Node", "name": "$node"}})",
        {{"name", pair.name.name}, {"uid", uidOf(pair.object)}, {"node", node}});
    annotate(binding, kBoundAnnotation, uidOf(pair.object));
    CO_TRY(co_await context().tenant.api().call("POST", kube::kPods.pathOf(pair.name) + "/binding",
                                                std::move(binding)));
    co_return {};
  }

  Task<Result<json::Value>> prepareSpec(const Pair& pair) {
    Context& all = context();
    if (!pair.isTrial()) CO_TRY(co_await secureReferences(all, pair.object));
    if (all.apiService.is_null() || all.dnsAddress.empty())
      co_return fail(Fault::Unavailable, "the host lacks this cluster's api or dns Service");
    PodInputs inputs{all.tenantSpec,
                     all.names,
                     all.inventory.services(),
                     all.inventory.namespaces(),
                     json::text(all.apiService, "/spec/clusterIP"),
                     all.dnsAddress,
                     all.settings.hostsImage};
    for (const auto* list : {"/spec/initContainers", "/spec/containers"}) {
      for (const json::Value& container : json::items(pair.object, list)) {
        CO_TRY_ASSIGN(inputs.ownVariables[json::text(container, "/name")],
                      co_await variablesFrom(container, pair.name.inNamespace));
      }
    }
    co_return specOnHost(pair.object, inputs);
  }

  Task<Result<std::set<std::string>>> variablesFrom(const json::Value& container,
                                                    const std::string& inNamespace) {
    std::set<std::string> variables;
    for (const json::Value& source : json::items(container, "/envFrom")) {
      const bool isSecret = !json::at(source, "/secretRef").is_null();
      const std::string name =
          json::text(source, isSecret ? "/secretRef/name" : "/configMapRef/name");
      CO_TRY_ASSIGN(const json::Value object,
                    co_await context().tenant.read(isSecret ? kube::kSecrets : kube::kConfigMaps,
                                                   {inNamespace, name}));
      for (const auto& entry : kube::labelsAt(object, "/data"))
        variables.insert(json::text(source, "/prefix") + entry.first);
    }
    co_return variables;
  }

  Task<Result<>> passGates(Pair& pair) {
    if (json::items(pair.object, "/spec/readinessGates").empty()) co_return {};
    json::Value wanted = pair.copy;
    json::Array conditions = conditionsOnHost(pair.object, pair.copy);
    if (!conditions.empty()) json::put(wanted, "/status/conditions", std::move(conditions));
    CO_TRY_ASSIGN(pair.copy,
                  co_await context().host.update(kube::kPods, pair.copy, wanted, "status"));
    co_return {};
  }

  // They can only be added, and one at a time, so that one that is refused does not stop the next.
  Task<Result<>> passEphemeralContainers(Pair& pair) {
    const auto isNew = [&](const json::Value& one) {
      return !hasContainerLike(json::items(pair.copy, kEphemeralContainers), one) &&
             !hasContainerLike(json::items(pair.before, kEphemeralContainers), one);
    };
    if (std::ranges::none_of(json::items(pair.object, kEphemeralContainers), isNew)) co_return {};
    json::Value listed = pair.copy;
    listOwnContainers(pair.object, pair.copy, listed);
    // The copy was only just made, which brings us back.
    if (listed != pair.copy && !pair.isTrial()) co_return {};
    CO_TRY_ASSIGN(const json::Value spec, co_await prepareSpec(pair));
    Result<> outcome;
    for (const json::Value& container : json::items(spec, "/ephemeralContainers")) {
      if (!isNew(container)) continue;
      json::Value wanted = pair.copy;
      json::Array containers = json::items(wanted, kEphemeralContainers);
      containers.push_back(container);
      json::put(wanted, kEphemeralContainers, std::move(containers));
      auto written = co_await hostFor(pair).update(kube::kPods, pair.copy, std::move(wanted),
                                                   "ephemeralcontainers");
      if (written) {
        pair.copy = *std::move(written);
        continue;
      }
      Error& error = written.error();
      error.message = context().names.inTenantsWords(pair.name, error.message);
      outcome = error.within("on the host");
    }
    co_return outcome;
  }
};

}  // namespace

std::unique_ptr<Translation> translationOfPods(Context& context) {
  return std::make_unique<Pods>(context);
}

}  // namespace postern::tenant::sync
