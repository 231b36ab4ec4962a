#include "tenant/sync/pod/spec.h"

#include "base/json_edit.h"
#include "base/testing.h"
#include "tenant/sync/metadata.h"
#include "tenant/sync/pod/changes.h"
#include "tenant/sync/pod/refusals.h"
#include "tenant/sync/pod/resize.h"

namespace postern::tenant::sync {
namespace {

const tenant::TenantSpec kTenantSpec{.name = "vc", .hostNamespace = "host"};
const tenant::Names kNames(kTenantSpec);

json::Value podWith(std::string_view spec) {
  json::Value pod =
      json::parse(R"({"metadata": {"namespace": "shop", "name": "web", "uid": "1"}})").value();
  json::put(pod, "/spec", json::parse(spec).value());
  return pod;
}

json::Value translated(std::string_view spec) {
  const std::map<ObjectName, Inventory::Service> services{
      {{"shop", "my-db"}, {"10.43.0.9", {{"sql", "TCP", 5432}}}},
      {{"till", "other"}, {"10.43.0.8", {{"", "TCP", 80}}}}};
  const std::map<std::string, kube::Labels> namespaces{{"shop", {}}, {"till", {{"cash", "yes"}}}};
  return specOnHost(podWith(spec), {kTenantSpec,
                                    kNames,
                                    services,
                                    namespaces,
                                    "10.43.0.2",
                                    "10.43.0.3",
                                    "",
                                    {{"main", {"MY_DB_PORT"}}}});
}

TEST(PodSpec, FieldsThatAreUnknownSurvive) {
  const json::Value spec = translated(R"({"future": {"a": 1}, "containers": [{"future": 2}],
      "volumes": [{"name": "v", "configMap": {"name": "c", "future": 3}}]})");
  EXPECT_EQ(json::number(spec, "/future/a"), 1);
  EXPECT_EQ(json::number(spec, "/containers/0/future"), 2);
  EXPECT_EQ(json::number(spec, "/volumes/0/configMap/future"), 3);
  EXPECT_EQ(json::text(spec, "/volumes/0/configMap/name"), "c-x-shop-x-vc");

  json::Value object = podWith("{}");
  json::put(object, "/future", 4);
  EXPECT_EQ(json::number(draftOfCopy(kNames, {}, object, nullptr), "/future"), 4);
}

TEST(PodSpec, ServicesVariablesAreOfItsNamespaceAndHideNoneOfItsOwn) {
  const json::Value spec = translated(R"({"enableServiceLinks": true, "containers": [
      {"name": "main", "env": [{"name": "MY_DB_SERVICE_PORT", "value": "own"}]}]})");
  kube::Labels variables;
  for (const json::Value& each : json::items(spec, "/containers/0/env"))
    EXPECT_TRUE(variables.emplace(json::text(each, "/name"), json::text(each, "/value")).second);
  EXPECT_EQ(variables["KUBERNETES_SERVICE_HOST"], "10.43.0.2");
  EXPECT_EQ(variables["MY_DB_PORT_5432_TCP"], "tcp://10.43.0.9:5432");
  EXPECT_EQ(variables["MY_DB_SERVICE_PORT_SQL"], "5432");
  EXPECT_EQ(variables["MY_DB_SERVICE_PORT"], "own");
  EXPECT_FALSE(variables.contains("MY_DB_PORT"));
  EXPECT_FALSE(variables.contains("OTHER_SERVICE_HOST"));
}

TEST(PodSpec, AffinityMeansTheSamePodsOnTheHost) {
  const json::Value spec = translated(R"({"affinity": {"podAntiAffinity": {
    "requiredDuringSchedulingIgnoredDuringExecution": [
      {"labelSelector": {"matchLabels": {"app": "web"}}},
      {"labelSelector": {}, "namespaces": ["a"], "namespaceSelector": {"matchLabels": {"cash": "yes"}}},
      {"labelSelector": {}, "namespaceSelector": {}},
      {"labelSelector": {}, "namespaceSelector": {"matchLabels": {"none": "such"}}}]}}})");
  const json::Array& terms =
      json::items(spec, "/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution");
  const auto takers = [&](const std::string& tenant, const std::string& inNamespace) {
    const kube::Labels labels{{std::string(tenant::kTenantLabel), tenant},
                              {std::string(tenant::kNamespaceLabel), inNamespace},
                              {kNames.labelKey("app"), "web"}};
    std::string taken;
    for (const json::Value& term : terms) {
      const json::Value& selector = json::at(term, "/labelSelector");
      taken += !selector.is_null() && kube::selects(selector, labels) ? 'y' : 'n';
    }
    return taken;
  };
  EXPECT_EQ(takers("vc", "shop"), "ynyn");
  EXPECT_EQ(takers("vc", "till"), "nyyn");
  EXPECT_EQ(takers("vc", "a"), "nyyn");
  EXPECT_EQ(takers("other", "shop"), "nnnn");
}

TEST(PodSpec, TolerationsThatCoverAProtectedTaintAreRefused) {
  const auto vet = [](std::string_view toleration) {
    return vetPodSpec(json::parse(fmt::format(R"({{"tolerations": [{}]}})", toleration)).value(),
                      {.protectedTaints = {"gpu"}});
  };
  EXPECT_THAT(vet(R"({"operator": "Exists"})"), Fails(Fault::Forbidden, "no key"));
  EXPECT_THAT(vet(R"({"operator": "Exists", "effect": "NoSchedule"})"),
              Fails(Fault::Forbidden, "no key"));
  for (const std::string key : {"postern/quarantine", "node-role.kubernetes.io/control-plane",
                                "node-role.kubernetes.io/master", "gpu"}) {
    EXPECT_THAT(vet(R"({"key": ")" + key + R"("})"), Fails(Fault::Forbidden, key));
  }
  EXPECT_THAT(vet(R"({"key": "node.kubernetes.io/not-ready", "operator": "Exists"})"), Succeeds());
}

TEST(PodSpec, AnInlineVolumeNeedsTheOperatorsConsent) {
  const auto vet = [](const std::string& kind) {
    return vetPodSpec(json::parse(R"({"volumes": [{"name": "v", ")" + kind + R"(": {}}]})").value(),
                      {.allowedVolumes = {"csi"}});
  };
  EXPECT_THAT(vet("emptyDir"), Succeeds());
  EXPECT_THAT(vet("csi"), Succeeds());
  EXPECT_THAT(vet("nfs"), Fails(Fault::Forbidden, "nfs"));
  EXPECT_THAT(vet("future"), Fails(Fault::Forbidden, "future"));
}

TEST(PodSpec, NothingOfTheHostsIsProjected) {
  const auto vet = [](const std::string& kind) {
    const std::string volume = R"({"projected": {"sources": [{")" + kind + R"(": {}}]}})";
    return vetNewPodSpec(json::parse(R"({"volumes": [)" + volume + "]}").value());
  };
  for (const char* kind : {"configMap", "downwardAPI", "secret", "serviceAccountToken"})
    EXPECT_THAT(vet(kind), Succeeds());
  for (const char* kind : {"clusterTrustBundle", "podCertificate", "future"})
    EXPECT_THAT(vet(kind), Fails(Fault::Forbidden, kind));
}

TEST(PodSpec, AProbeOrHookReachesOnlyItsOwnPod) {
  for (const char* list : {"initContainers", "containers"}) {
    for (const char* action :
         {"livenessProbe/httpGet", "readinessProbe/tcpSocket", "startupProbe/httpGet",
          "lifecycle/postStart/httpGet", "lifecycle/preStop/httpGet"}) {
      json::Value spec =
          json::parse(fmt::format(R"({{"{}": [{{"name": "main"}}]}})", list)).value();
      json::put(spec, fmt::format("/{}/0/{}/port", list, action), 80);
      EXPECT_THAT(vetNewPodSpec(spec), Succeeds());
      json::put(spec, fmt::format("/{}/0/{}/host", list, action), "elsewhere.test");
      EXPECT_THAT(vetNewPodSpec(spec), Fails(Fault::Forbidden, "container main is refused"));
      json::put(spec, "/hostNetwork", true);
      EXPECT_THAT(vetNewPodSpec(spec), Succeeds());
    }
  }
}

TEST(PodSpec, AFullHostNameIsInTheTenantsDomain) {
  const json::Value spec = translated(R"({"setHostnameAsFQDN": true, "subdomain": "db"})");
  EXPECT_EQ(json::text(spec, "/hostnameOverride"), "web.db.shop.svc.cluster.local");
  EXPECT_FALSE(json::flag(spec, "/setHostnameAsFQDN"));
  EXPECT_EQ(json::text(translated(R"({"setHostnameAsFQDN": true})"), "/hostnameOverride"), "");
}

TEST(PodChanges, AResizePassesOnlyWhatTheTenantChanged) {
  json::Value pod = podWith(R"({"containers": [
      {"name": "main", "resources": {"limits": {"cpu": "1", "memory": "32Mi"}}}]})");
  json::Value copy = pod;
  rememberResources(pod, copy);
  json::put(copy, "/spec/containers/0/resources/limits/cpu", "2");
  json::put(pod, "/spec/containers/0/resources/limits/memory", "128Mi");
  applyResize(pod, copy);
  EXPECT_EQ(json::serialize(json::at(copy, "/spec/containers/0/resources")),
            R"({"limits":{"cpu":"2","memory":"128Mi"}})");
}

TEST(PodChanges, AResizeIsPendingOnlyWhileTheHostSaysSo) {
  json::Value pod = podWith("{}");
  markResizeInfeasible(pod, "no room");
  EXPECT_EQ(json::text(statusInTenant(kNames, podWith("{}"), pod), "/conditions/0/message"),
            "no room");
  EXPECT_THAT(json::items(statusInTenant(kNames, pod, podWith("{}")), "/conditions"),
              testing::IsEmpty());
}

TEST(PodChanges, AGateThatTheHostSetsIsNeverTakenForTheTenants) {
  json::Value pod = podWith(R"({"readinessGates": [{"conditionType": "lb/ready"}]})");
  json::Value copy = pod;
  json::put(copy, "/status",
            json::parse(R"({"conditions": [{"type": "lb/ready", "status": "False"}]})").value());
  json::put(pod, "/status", statusInTenant(kNames, pod, copy));
  json::put(copy, "/status/conditions/0/status", "True");
  EXPECT_EQ(json::text(conditionsOnHost(pod, copy), "/0/status"), "True");
}

TEST(PodChanges, WhatTheHostChangedStaysUntilTheTenantChangesIt) {
  json::Value pod = podWith(R"({"containers": [{"name": "main", "image": "app:1"}],
                                "schedulingGates": [{"name": "own"}]})");
  json::Value copy = podWith(R"({"containers": [{"name": "main", "image": "mirror/app:1"}],
                                 "schedulingGates": [{"name": "own"}, {"name": "hosts"}]})");
  rememberChangeable(pod, copy);
  const json::Value before = copy;
  applyChanges(pod, copy);
  EXPECT_EQ(copy, before);

  json::put(pod, "/spec/containers/0/image", "app:2");
  json::remove(pod, {"/spec/schedulingGates"});
  applyChanges(pod, copy);
  EXPECT_EQ(json::text(copy, "/spec/containers/0/image"), "app:2");
  EXPECT_EQ(json::serialize(json::at(copy, "/spec/schedulingGates")), R"([{"name":"hosts"}])");
}

}  // namespace
}  // namespace postern::tenant::sync
