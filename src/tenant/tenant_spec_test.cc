#include "tenant/tenant_spec.h"

#include "base/testing.h"

namespace postern::tenant {
namespace {

const TenantSpec kRestricted{.name = "vc",
                             .controlNamespace = "postern-vc",
                             .hostNamespace = "team",
                             .isMultiNamespace = true,
                             .podSecurity = "restricted",
                             .servesMetricsApi = true,
                             .tlsSans = {"vc.test"},
                             .advertised = "10.0.0.1:8443",
                             .deniedRanges = {"203.0.113.0/24"},
                             .controlRanges = {"10.8.0.0/24:443"}};

TEST(TenantSpec, AnOptionThatIsLeftOutKeepsItsValue) {
  TenantSpec again;
  again.inherit(kRestricted, {});
  EXPECT_EQ(again.toJson(), kRestricted.toJson());

  TenantSpec changed;
  changed.inherit(kRestricted, {"metrics-api", "allow-control-egress", "tls-san"});
  EXPECT_FALSE(changed.servesMetricsApi);
  EXPECT_THAT(changed.controlRanges, testing::IsEmpty());
  EXPECT_THAT(changed.tlsSans, testing::IsEmpty());
  EXPECT_EQ(changed.podSecurity, "restricted");
}

TEST(TenantSpec, TheHostsAddressesAreFoundAnewAndTheOperatorsStay) {
  TenantSpec first = kRestricted;
  first.denyHostRanges({"198.51.100.7/32", "203.0.113.0/24"});
  TenantSpec again;
  again.inherit(TenantSpec::fromJson(first.toJson()).value(), {});
  again.denyHostRanges({"198.51.100.8/32"});
  EXPECT_THAT(again.deniedRanges, testing::ElementsAre("203.0.113.0/24", "198.51.100.8/32"));
}

}  // namespace
}  // namespace postern::tenant
