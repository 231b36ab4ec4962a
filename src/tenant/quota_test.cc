#include "tenant/quota.h"

#include "base/testing.h"

namespace postern::tenant {
namespace {

TEST(Quota, APodCountsAsItsBusiestMoment) {
  const json::Value pod = json::parse(R"({"spec": {
      "initContainers": [
        {"restartPolicy": "Always", "resources": {"requests": {"cpu": "100m", "memory": "1Mi"}}},
        {"resources": {"requests": {"cpu": "1", "memory": "1Mi"}}}],
      "containers": [{"resources": {"requests": {"cpu": "200m", "memory": "2Mi"}}},
                     {"resources": {"requests": {"memory": "1Mi"}, "limits": {"a.test/gpu": "1"}}}]
  }})")
                              .value();
  const Amounts usage{
      {"pods", 1}, {"requests.cpu", 1100}, {"requests.memory", 4 << 20}, {"limits.a.test/gpu", 1}};
  EXPECT_EQ(usageOf(kube::kPods, pod), usage);
}

TEST(Quota, ALoadBalancerTakesNodePortsUnlessItDeclinesThem) {
  json::Value service =
      json::parse(R"({"spec": {"type": "LoadBalancer", "ports": [{"nodePort": 1}, {}]}})").value();
  EXPECT_EQ(usageOf(kube::kServices, service).at("services.nodeports"), 2);
  service.at("spec").as_object()["allocateLoadBalancerNodePorts"] = false;
  EXPECT_EQ(usageOf(kube::kServices, service).at("services.nodeports"), 1);
}

TEST(Quota, ADefaultLimitIsNeverBelowTheRequest) {
  json::Value spec =
      json::parse(R"({"containers": [{}, {"resources": {"requests": {"memory": "2Gi"}}}]})")
          .value();
  addDefaultResources(spec, {.defaultRequests = {"memory=32Mi"}, .defaultLimits = {"memory=1Gi"}});
  EXPECT_EQ(spec, json::parse(R"({"containers": [
      {"resources": {"requests": {"memory": "32Mi"}, "limits": {"memory": "1Gi"}}},
      {"resources": {"requests": {"memory": "2Gi"}, "limits": {"memory": "2Gi"}}}]})"));
}

TEST(Quota, NamesAnEntryThatItCannotCount) {
  EXPECT_THAT(parseQuota({"cpu=1"}), Fails(Fault::Invalid, "cpu is none of: requests.RESOURCE"));
  EXPECT_THAT(parseQuota({"pods=many"}), Fails(Fault::Invalid, "pods=many"));
  EXPECT_EQ(formatAmount("requests.cpu", parseQuota({"requests.cpu=1.5"})->at("requests.cpu")),
            "1500m");
}

}  // namespace
}  // namespace postern::tenant
