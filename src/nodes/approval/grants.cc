#include "nodes/approval/grants.h"

#include <algorithm>

#include "base/text.h"

namespace postern::approval {
namespace {

// The pod selectors of the user's policies of one type.
Task<Result<json::Array>> isolatingSelectors(Run& run, std::string inNamespace,
                                             std::string_view type) {
  json::Array selectors;
  const auto visit = [&](const json::Value& policy) {
    if (std::ranges::count(json::texts(policy, "/spec/policyTypes"), type) > 0)
      selectors.push_back(json::at(policy, "/spec/podSelector"));
  };
  CO_TRY(co_await kube::forEachObject(run.api, kPolicies.pathIn(inNamespace),
                                      fmt::format("!{}", kRunLabel), visit));
  co_return selectors;
}

Task<Result<std::vector<Labels>>> labelsOfBackends(Run& run, const ObjectName& service) {
  std::vector<std::string> terms;
  for (const auto& [key, value] : run.services.selectorOf(service))
    terms.push_back(fmt::format("{}={}", key, value));
  std::vector<Labels> all;
  if (terms.empty()) co_return all;
  CO_TRY(co_await kube::forEachObject(
      run.api, kPods.pathIn(service.inNamespace), joinWith(terms, ","),
      [&](const json::Value& pod) { all.push_back(labelsAt(pod, "/metadata/labels")); }));
  co_return all;
}

Task<Result<>> grantService(Run& run, const TargetName& target, size_t& made) {
  const ProbeObjects objects(run);
  const ObjectName& service = target.service.value();
  CO_TRY_ASSIGN(std::vector<Labels> backends, co_await labelsOfBackends(run, service));
  CO_TRY_ASSIGN(const json::Array selectors,
                co_await isolatingSelectors(run, service.inNamespace, "Ingress"));
  for (const json::Value& selector : selectors) {
    const auto isIsolated = [&](const Labels& pod) { return selects(selector, pod); };
    if (std::erase_if(backends, isIsolated) == 0) continue;
    const ObjectName name{service.inNamespace,
                          objects.nameFor(fmt::format("grant-{}", made++)).name};
    CO_TRY(
        co_await run.temporaries.create(kPolicies, objects.serviceIngress(name, target, selector)));
  }
  co_return {};
}

// Such a Service sends its users to pods that are not Ready, and so would to the probes.
Task<Result<>> checkNoServiceTakesProbes(Run& run) {
  const ProbeObjects objects(run);
  const Labels labels = objects.labelsOf(Role::Echo, objects.nameFor("0"));
  Result<> outcome;
  const auto visit = [&](const json::Value& service) {
    const Labels selector = labelsAt(service, "/spec/selector");
    if (!json::flag(service, "/spec/publishNotReadyAddresses") || selector.empty() ||
        !hasLabels(labels, selector))
      return;
    outcome = fail(Fault::Conflict,
                   "Service {} would send its traffic to the probes; leave one of its selector's "
                   "labels out of workload.labels",
                   nameOf(service).text());
  };
  CO_TRY(co_await kube::forEachObject(run.api, kServices.pathIn(run.profile.workload.inNamespace),
                                      "", visit));
  co_return outcome;
}

}  // namespace

Task<Result<>> grantProbesAccess(Run& run) {
  CO_TRY(co_await checkNoServiceTakesProbes(run));
  const ProbeObjects objects(run);
  const auto sources = run.profile.probes.fromController ? run.ownAddresses : std::vector<Ip>();
  CO_TRY(co_await run.temporaries.create(kPolicies, objects.echoIngress(sources)));
  CO_TRY(co_await run.temporaries.create(kPolicies, objects.positiveEgress()));
  size_t made = 0;
  for (const TargetName& target : probedTargetsOf(run.profile)) {
    if (target.service) CO_TRY(co_await grantService(run, target, made));
  }
  co_return {};
}

Task<Result<>> grantControlPath(Run& run, ObjectName negativePod) {
  const ProbeObjects objects(run);
  if (run.profile.describesWorkloads()) {
    CO_TRY_ASSIGN(const json::Array selectors,
                  co_await isolatingSelectors(run, negativePod.inNamespace, "Egress"));
    const Labels labels = objects.labelsOf(Role::Negative, negativePod);
    if (std::ranges::none_of(selectors, [&](const auto& one) { return selects(one, labels); })) {
      co_return fail(Fault::NotFound,
                     "no NetworkPolicy in {} limits the egress of pods with the workload's labels",
                     negativePod.inNamespace);
    }
  }
  CO_TRY(co_await run.temporaries.create(kPolicies, objects.negativeEgress()));
  co_return {};
}

}  // namespace postern::approval
