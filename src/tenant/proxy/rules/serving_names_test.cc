#include "tenant/proxy/rules/serving_names.h"

#include "base/testing.h"

namespace postern::tenant::proxy {
namespace {

TEST(ServingNames, HoldTheServiceTheNodesAndWhatWasGiven) {
  const tenant::TenantSpec tenantSpec{
      .controlNamespace = "postern-a", .tlsSans = {"a.test"}, .advertised = "10.0.0.9:8443"};
  const auto service = json::parse(R"({"spec": {"clusterIPs": ["10.43.0.5"]},
    "status": {"loadBalancer": {"ingress": [{"ip": "10.0.0.7"}, {"hostname": "lb.test"}]}}})");
  const pki::Subject subject = servingSubject(tenantSpec, {"::", "not a name"}, service.value(),
                                              {{"n", ip("10.43.0.6")}, {"m", std::nullopt}});
  EXPECT_THAT(textsOf(subject.addresses),
              testing::UnorderedElementsAre("::1", "127.0.0.1", "10.0.0.7", "10.0.0.9", "10.43.0.5",
                                            "10.43.0.6"));
  EXPECT_THAT(subject.dnsNames, testing::IsSupersetOf({"a.test", "lb.test", "api.postern-a.svc",
                                                       "*.nodes.cluster.local"}));
  EXPECT_THAT(subject.dnsNames, testing::Not(testing::Contains("not a name")));
}

TEST(ServingNames, SayWhichKubeletIsMeant) {
  const tenant::TenantSpec tenantSpec;
  const NodeAddresses nodes{{"a-b", ip("fd00::6")}, {"a.b", std::nullopt}};
  const auto at = [&](std::string_view authority) {
    return kubeletAt(authority, tenantSpec, nodes);
  };
  EXPECT_EQ(at("A-B.nodes.cluster.local.:10250"), "a-b");
  EXPECT_EQ(at(tenant::Names(tenantSpec).nodeHostName("a.b")), "a.b");
  EXPECT_EQ(at("[fd00::6]:10250"), "a-b");
  EXPECT_EQ(at("other.nodes.cluster.local:10250"), "");
  for (const std::string_view authority : {"", "10.43.0.5:443", "kubernetes.default", "["})
    EXPECT_EQ(at(authority), std::nullopt) << authority;
}

}  // namespace
}  // namespace postern::tenant::proxy
