#include "cli/setup/plan.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <map>

#include "cli/setup/testing.h"
#include "cli/setup/texts.h"

namespace postern::setup {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class JoinPlan : public testing::Test {
 protected:
  [[nodiscard]] Plan plan() const { return planJoin(request_, cluster_, machine_); }

  // What a change does to the next survey.
  void make(const Change& change) {
    using enum Change::Kind;
    if (change.kind == Write || change.kind == WriteSecret)
      machine_.files[change.path] = change.text;
    if (change.kind == Remove) machine_.files.erase(change.path);
    if (change.kind == RemoveTree) machine_.files.erase(kTokenPath);
    if (change.kind == MakeFolder) machine_.folders.insert(change.path);
    if (change.kind == AwaitTunnel) {
      cluster_.knowsNode = true;
      machine_.folders.insert(kAgentFolder);
    }
    if (change.kind != Run || change.command.size() < 3) return;
    Unit& unit = machine_.units[change.command[2]];
    if (unit.file.empty()) unit.file = unitPath(change.command[2]);
    unit.isActive = change.command[1] == "restart";
    unit.isEnabled = change.command[1] == "enable";
  }

  void follow(const Plan& plan) {
    ASSERT_TRUE(plan.conflicts.empty()) << plan.conflicts.front().detail;
    for (const Change& change : plan.changes) make(change);
  }

  [[nodiscard]] std::map<std::string, std::string> files() const {
    std::map<std::string, std::string> texts;
    for (const auto& [path, text] : machine_.files) texts[path] = text.value();
    return texts;
  }

  static std::vector<std::string> summaries(const Plan& plan) {
    std::vector<std::string> lines(plan.changes.size());
    std::ranges::transform(plan.changes, lines.begin(), &Change::summary);
    return lines;
  }

  Request request_ = soundRequest();
  Cluster cluster_ = soundCluster();
  Machine machine_ = soundMachine();
};

TEST_F(JoinPlan, SecretsAreOnlyInFilesForRootAndTheTokenDoesNotStay) {
  request_.proxyVariables["HTTPS_PROXY"] = "http://a:hush@proxy.example";
  EXPECT_THAT(plan().toText(), Not(HasSubstr("hush")));
  for (const Change& change : plan().changes)
    EXPECT_EQ(change.text.contains("hush"), change.kind == Change::Kind::WriteSecret);
  follow(plan());
  EXPECT_FALSE(machine_.files.contains(kTokenPath));
}

TEST_F(JoinPlan, OnlyThePodNetworkGivesTheAgentMoreRights) {
  EXPECT_THAT(plan().toText(), HasSubstr("CAP_NET_ADMIN"));
  EXPECT_THAT(plan().toText(), HasSubstr("cni-conf-dir: \"/etc/cni/net.d\""));
  cluster_.hasPodNetwork = false;
  EXPECT_THAT(agentDropIn(request_, cluster_, machine_), Not(HasSubstr("CAP_")));
  EXPECT_THAT(plan().toText(), Not(HasSubstr("cni-conf-dir:")));
}

TEST_F(JoinPlan, ThePodNetworkGoesWhenTheServerHasNoneAnyMore) {
  follow(plan());
  cluster_.hasPodNetwork = false;
  EXPECT_THAT(summaries(plan()), Contains(HasSubstr("remove the pod network")));
  follow(plan());
  EXPECT_THAT(summaries(plan()), Not(Contains(HasSubstr("remove the pod network"))));
}

TEST_F(JoinPlan, TheApiCacheRestartsAllThatUseIt) {
  follow(plan());
  request_.apiCache = "disk";
  EXPECT_THAT(plan().toText(), HasSubstr("api-cache: \"disk\""));
  for (const char* unit : {kAgentUnit, kKubeletUnit, kKubeProxyUnit})
    EXPECT_THAT(summaries(plan()), Contains(fmt::format("run systemctl restart {}", unit)));
}

TEST_F(JoinPlan, ASecondRunOnlyWaitsAndAChangeRestartsOnlyItsUnit) {
  follow(plan());
  request_.token.clear();
  EXPECT_THAT(summaries(plan()), testing::Each(testing::StartsWith("wait")));
  machine_.resolvConf = "/etc/other.conf";
  std::vector<std::string> restarts = summaries(plan());
  std::erase_if(restarts, [](const std::string& line) { return !line.contains("restart"); });
  EXPECT_THAT(restarts, ElementsAre("run systemctl restart kubelet.service"));
}

TEST_F(JoinPlan, ARunThatIsStoppedAnywhereCanBeFinishedOrUndone) {
  const Plan whole = plan();
  follow(whole);
  const auto finished = files();
  for (size_t count = 0; count < whole.changes.size(); ++count) {
    cluster_ = soundCluster();
    machine_ = soundMachine();
    for (size_t i = 0; i < count; ++i) make(whole.changes[i]);
    const Machine stopped = machine_;
    follow(plan());
    EXPECT_EQ(files(), finished) << count;
    machine_ = stopped;
    follow(planUndo(machine_));
    EXPECT_THAT(files(), IsEmpty()) << count;
  }
}

TEST_F(JoinPlan, ARestartThatAStoppedRunOwedIsNotForgotten) {
  follow(plan());
  machine_.resolvConf = "/etc/other.conf";
  for (const Change& change : plan().changes) {
    if (change.kind == Change::Kind::Write) make(change);
  }
  EXPECT_THAT(summaries(plan()), Contains("run systemctl restart kubelet.service"));
}

TEST_F(JoinPlan, AFileOfSomeoneElsesIsAConflictAndIsNotUndone) {
  for (const std::string& path :
       {std::string(kKubeletConfigPath), dropInPath(kAgentUnit), unitPath(kNodeTarget)}) {
    machine_.files = {{path, "mine\n"}};
    ASSERT_EQ(plan().conflicts.size(), 1);
    EXPECT_THAT(plan().conflicts[0].detail, HasSubstr(path));
    EXPECT_THAT(planUndo(machine_).changes, IsEmpty());
  }
}

TEST_F(JoinPlan, AnEditedFileIsKeptAndStopsARunThatWouldChangeIt) {
  follow(plan());
  machine_.files[kKubeletConfigPath].value() += "maxPods: 9\n";
  EXPECT_THAT(plan().kept, ElementsAre(kKubeletConfigPath));
  EXPECT_THAT(plan().conflicts, IsEmpty());
  machine_.resolvConf = "/etc/other.conf";
  EXPECT_EQ(plan().conflicts.size(), 1);
  follow(planUndo(machine_));
  EXPECT_THAT(files(), ElementsAre(testing::Key(kKubeletConfigPath)));
}

TEST_F(JoinPlan, UndoGivesBackThePackagesUnitsAndTheUsersOptions) {
  machine_.files[kAgentOptionsPath] = "# Mine.\nallow: [\"127.0.0.1:22\"]\n";
  machine_.units[kKubeletUnit].file = "/lib/systemd/system/kubelet.service";
  const auto before = files();
  follow(plan());
  EXPECT_FALSE(machine_.files.contains(unitPath(kKubeletUnit)));
  EXPECT_THAT(summaries(planUndo(machine_)), Contains(HasSubstr("agent, and all that is in it")));
  follow(planUndo(machine_));
  EXPECT_EQ(files(), before);
  EXPECT_THAT(planUndo(machine_).changes, IsEmpty());
}

TEST_F(JoinPlan, UndoKeepsCredentialsThatTheAgentHadBefore) {
  cluster_.knowsNode = true;
  follow(plan());
  follow(plan());
  EXPECT_THAT(summaries(planUndo(machine_)), Not(Contains(HasSubstr("all that is in it"))));
}

TEST_F(JoinPlan, OptionsThatContradictJoinsAreConflicts) {
  for (const char* text : {"server: https://other.example\n", "kubeconfig: /a\n", "token: hush\n",
                           "{allow: a}\n", "a: [\n"}) {
    machine_.files[kAgentOptionsPath] = text;
    ASSERT_EQ(plan().conflicts.size(), 1) << text;
    EXPECT_THAT(plan().conflicts[0].detail, Not(HasSubstr("hush")));
  }
}

TEST_F(JoinPlan, AnOldKubeletIsRestartedForItsCertificateAndItsProxyUsesIptables) {
  EXPECT_THAT(plan().toText(), HasSubstr("--proxy-mode=nftables"));
  EXPECT_THAT(plan().toText(), Not(HasSubstr("RuntimeMaxSec")));
  machine_.kubelet->minor = machine_.kubeProxy->minor = 30;
  EXPECT_THAT(plan().toText(), HasSubstr("--proxy-mode=iptables"));
  EXPECT_THAT(plan().toText(), HasSubstr("RuntimeMaxSec"));
}

TEST(UnitWord, SystemdReadsItAsOneWordAndExpandsNothing) {
  EXPECT_EQ(unitWord("--a=/b"), "--a=/b");
  EXPECT_EQ(unitWord("/a b/%n$X\"\n"), R"("/a b/%%n$$X\"\x0a")");
}

}  // namespace
}  // namespace postern::setup
