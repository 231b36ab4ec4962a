#include "nodes/approval/profile.h"

#include "base/testing.h"
#include "kube/yaml.h"

namespace postern::approval {
namespace {

Result<Profile> profileOf(std::string_view yaml) {
  return Profile::from(kube::parseYaml(yaml).value());
}

TEST(Profile, NeedsNoKey) {
  const Profile profile = profileOf("").value();
  EXPECT_TRUE(profile.host.nodeRestriction);
  EXPECT_THAT(profile.host.absentFiles, testing::Contains("/etc/kubernetes/admin.conf"));
  EXPECT_THAT(profile.probes.closed, testing::IsEmpty());
  ASSERT_EQ(profile.approval.taints.size(), 1);
  EXPECT_EQ(profile.approval.taints[0].key, kube::kQuarantineTaint);
}

TEST(Profile, IsOneDocument) {
  EXPECT_THAT(kube::parseYaml("---\ntimeout: 1m\n---\n"), Succeeds());
  EXPECT_THAT(kube::parseYaml("timeout: 1m\n---\nhost: {}"),
              Fails(Fault::Invalid, "line 3: a second document"));
}

TEST(Profile, ReadsTargetsAndPlaceholders) {
  const Profile profile = profileOf(R"(
approval: {labels: {node-restriction.kubernetes.io/id: "n-{node}"}, taints: ["a/b=c:NoExecute"]}
workload: {labels: {app: "{probe}"}, port: 81}
host: {absentFiles: [], firewall: {action: require, podRanges: [10.42.0.0/16],
  closedToPods: [10.0.0.0/8, default/kubernetes]}}
probes: {open: ["web/api:443", "[fd00::1]:80"], closedNodePorts: [22, web/api], wait: 90s}
)")
                              .value();
  EXPECT_EQ(profile.approvalLabelsOf("shop"),
            (Labels{{"node-restriction.kubernetes.io/id", "n-shop"}}));
  EXPECT_EQ(profile.workloadLabelsOf("pod-1"), (Labels{{"app", "pod-1"}}));
  EXPECT_EQ(profile.approval.taints.size(), 2);
  EXPECT_THAT(profile.host.absentFiles, testing::IsEmpty());
  const auto& closedToPods = profile.host.firewall.addresses.at("closedToPods");
  EXPECT_FALSE(closedToPods.at(0).service);
  EXPECT_EQ(closedToPods.at(1).service.value().name, "kubernetes");
  EXPECT_EQ(profile.probes.open.at(0).service.value().text(), "web/api");
  EXPECT_EQ(profile.probes.open.at(1).address, hostPort("[fd00::1]:80"));
  EXPECT_EQ(profile.probes.closedNodePorts.at(0).address.port, 22);
  EXPECT_EQ(profile.probes.wait, 90s);
}

TEST(Profile, SaysWhichKeyIsWrongAndWhy) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"[a]", "a profile must be a map"},
      {"probe: {}", "probe: unknown key; those here are timeout, approval"},
      {"host: {firewall: {acton: install}}", "host.firewall.acton: unknown key"},
      {"host: {firewall: {acton: install, peerUdpPorts: [1]}}", "acton: unknown key"},
      {"host: {firewall: {peerUdpPorts: [1]}}", "rules need require or install"},
      {"host: {firewall: {action: install}}", "must be told the cluster's pod network"},
      {"workload: {labels: {a: 'twenty-nine-characters-before{probe}'}}", "not a label"},
      {"host: yes", "host must be a map"},
      {"host: {pull: maybe}", "host.pull: \"maybe\" is not one of: true, false"},
      {"host: {absentFiles: /etc/x}", "host.absentFiles: it must be a list"},
      {"host: {absentFiles: [[a]]}", "host.absentFiles: it must be a list"},
      {"probes: {image: [a]}", "probes.image: it must be one value"},
      {"probes: {closed: [example.com:80]}", "neither IP:PORT nor NAMESPACE/SERVICE:PORT"},
      {"probes: {open: [web/api]}", "neither IP:PORT"},
      {"probes: {wait: 0s}", "from 1s to 24h"},
      {"workload: {port: 65536}", "not a port"},
      {"workload: {labels: {app: $(id)}}", "not a label"},
      {"approval: {labels: {approved: 'true'}}", "a node could give itself the label approved"},
      {"approval: {labels: {}}", "at least one"},
      {"controller: {labels: {node.kubernetes.io/role: a}}", "could give itself"},
      {"eligibility: {version: latest}", "must be supported, controller, any"},
      {"eligibility: {version: controller}", "needs controller.labels"},
      {"policies: {egress: name}", "is not NAMESPACE/NAME"},
      {"policies: {ingress: a/b}", "needs probes.fromController"},
      {"workload: {isolated: false}", "needs probes.gate"},
  };
  for (const auto& [yaml, words] : cases)
    EXPECT_THAT(profileOf(yaml), Fails(Fault::Invalid, words)) << yaml;
}

}  // namespace
}  // namespace postern::approval
