#include "nodes/approval/eligibility.h"

#include "base/testing.h"

namespace postern::approval {
namespace {

using testing::HasSubstr;

struct Eligibility : testing::Test {
  void addController(const std::string& name) {
    profile.controller.labels = {{"node-role.kubernetes.io/controller", ""}};
    snapshot.members[name] = {.name = name,
                              .architecture = "amd64",
                              .version = "v1.34.3",
                              .reportedAddresses = {ip("192.0.2.1")},
                              .isController = true};
  }

  std::string refusal(const char* ownAddress = "192.0.2.1") const {
    Report report;
    checkEligibility(candidate, snapshot, profile, {"v1.34.3+k3s1", {ip(ownAddress)}}, report);
    const Check* failure = report.firstFailure();
    return failure != nullptr ? failure->name + ": " + failure->detail : "";
  }

  Profile profile;
  NodeSnapshot snapshot;
  Member candidate{.name = "shop", .architecture = "amd64", .version = "v1.34.3"};
};

TEST_F(Eligibility, FollowsKubernetesSkewRuleByDefault) {
  for (const char* version : {"v1.34.9", "v1.31.0-eks-1"}) {
    candidate.version = version;
    EXPECT_EQ(refusal(), "");
  }
  candidate.version = "v1.35.0";
  EXPECT_THAT(refusal(), HasSubstr("version: v1.35.0 is newer"));
  candidate.version = "v1.30.9";
  EXPECT_THAT(refusal(), HasSubstr("more than 3 minor versions behind"));
  candidate.version = "";
  EXPECT_THAT(refusal(), HasSubstr("not a version"));
}

TEST_F(Eligibility, TakesNoControlPlaneNode) {
  candidate.isControlPlane = true;
  EXPECT_EQ(refusal(), "role: it is a control-plane node");
}

TEST_F(Eligibility, MatchesTheController) {
  addController("a");
  profile.eligibility = {"controller", "controller"};
  profile.probes.fromController = true;
  EXPECT_EQ(refusal(), "");
  EXPECT_THAT(refusal("192.0.2.9"), HasSubstr("run this on the host of a"));
  candidate.architecture = "arm64";
  EXPECT_EQ(refusal(), "architecture: it has arm64, and controller a has amd64");
}

TEST_F(Eligibility, CountsControllers) {
  addController("a");
  addController("b");
  EXPECT_THAT(refusal(), HasSubstr("exactly one controller, and there are a, b"));
  profile.controller.exactlyOne = false;
  EXPECT_EQ(refusal(), "");
  snapshot.members["b"].whyOffline = "it is not Ready";
  EXPECT_THAT(refusal(), HasSubstr("controller b is offline"));
  snapshot.members.clear();
  EXPECT_THAT(refusal(), HasSubstr("no Node has the labels"));
}

TEST_F(Eligibility, NoticesAnotherMachine) {
  EXPECT_THAT(checkUnchanged(candidate, candidate), Succeeds());
  for (const auto fact : {&Member::uid, &Member::machineId, &Member::bootId}) {
    Member other = candidate;
    other.*fact = "other";
    EXPECT_THAT(checkUnchanged(candidate, other), Fails(Fault::Conflict, "replaced"));
  }
}

}  // namespace
}  // namespace postern::approval
