#include "cli/setup/requirements.h"

#include <gmock/gmock.h>

#include "cli/setup/progress.h"
#include "cli/setup/testing.h"

namespace postern::setup {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<std::string> failedSteps(const Machine& machine,
                                     const std::optional<Cluster>& cluster = soundCluster()) {
  std::vector<std::string> steps;
  for (const auto& [step, finding] : judgeMachine(soundRequest(), cluster, machine)) {
    if (finding.status == doctor::Finding::Status::Failed) steps.push_back(step);
  }
  return steps;
}

TEST(JoinRequirements, AllThatIsMissingIsNamedAtOnce) {
  Machine machine = soundMachine();
  EXPECT_THAT(failedSteps(machine), IsEmpty());
  machine.kubelet->minor = 29;
  machine.runtime = fail(Fault::NotFound, "no socket");
  machine.cniPlugins.erase("portmap");
  machine.tools.clear();
  EXPECT_THAT(failedSteps(machine),
              ElementsAre("kubelet", "tools", "runtime", "cni-plugins", "pod-network"));
  const doctor::Report report{"", judgeMachine(soundRequest(), soundCluster(), machine)};
  EXPECT_THAT(report.toText(), testing::AllOf(HasSubstr("1.29"), HasSubstr("no portmap in")));
}

TEST(JoinRequirements, OnlyThePodNetworkNeedsPluginsAndNoOtherNetwork) {
  Machine machine = soundMachine();
  machine.cniPlugins.clear();
  machine.otherNetworks = {"10-calico.conflist"};
  EXPECT_THAT(failedSteps(machine), ElementsAre("cni-plugins", "cni-config"));
  EXPECT_THAT(failedSteps(machine, Cluster{.hasKubernetes = true}), IsEmpty());
  EXPECT_THAT(failedSteps(machine, std::nullopt), IsEmpty());
}

TEST(JoinRequirements, ARunningKubeletMustBeJoinsOwn) {
  Machine machine = soundMachine();
  machine.listeningPorts = {10250};
  machine.units[kKubeletUnit].isActive = true;
  EXPECT_THAT(failedSteps(machine), ElementsAre("owner"));
  machine.files[dropInPath(kKubeletUnit)] = "";
  EXPECT_THAT(failedSteps(machine), IsEmpty());
}

TEST(JoinRequirements, AStubResolverIsOfNoUseToPods) {
  EXPECT_FALSE(namesRemoteServer("nameserver 127.0.0.53\n#nameserver 192.0.2.1\nnameserver ::1"));
  EXPECT_TRUE(namesRemoteServer("search a\r\nnameserver\t192.0.2.1\r\n"));
}

TEST(JoinProgress, SaysWhatTheNodeWaitsFor) {
  const Unit waiting{.isActive = true, .status = "node shop is waiting for an administrator"};
  EXPECT_THAT(progressOfAgent(waiting).text, testing::StartsWith("waiting for approval"));
  EXPECT_TRUE(progressOfAgent({.isActive = true, .status = "tunnel connected to a"}).isDone);

  const auto of = [](std::string_view taint, std::string_view ready, const Cluster& cluster) {
    const json::Object condition{
        {"type", "Ready"}, {"status", ready}, {"message", "reason:NetworkPluginNotReady"}};
    const json::Value node =
        json::Object{{"spec", json::Object{{"taints", json::Array{json::Object{{"key", taint}}}}}},
                     {"status", json::Object{{"conditions", json::Array{condition}}}}};
    return progressOfNode(node, cluster);
  };
  EXPECT_FALSE(of("a", "False", soundCluster()).isDone);
  EXPECT_THAT(of("a", "False", {}).text, HasSubstr("no --pod-network"));
  EXPECT_TRUE(of("a", "True", {}).isDone);
  EXPECT_THAT(of("postern/quarantine", "True", {}).text, HasSubstr("node approve"));
}

}  // namespace
}  // namespace postern::setup
