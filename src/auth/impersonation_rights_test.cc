#include "auth/impersonation_rights.h"

#include "base/testing.h"
#include "base/text.h"

namespace postern::auth {
namespace {

// One line a mode, for a list of pods.
std::vector<std::string> waysToBecome(const User& wanted, const User& caller = {"ann"}) {
  const auto request = kube::RequestInfo::parse("GET", "/api/v1/pods").value();
  std::vector<std::string> lines;
  for (const ImpersonationMode& mode : constrainedModes(caller, wanted, request)) {
    std::string& line = lines.emplace_back();
    for (const kube::RequestInfo& right : mode.rights) {
      line += fmt::format("{} {}/{}/{}/{}; ", right.verb, right.group, right.resourcePath(),
                          right.inNamespace, right.name);
    }
    line += "in " + joinWith(mode.user.groups, " ");
  }
  return lines;
}

TEST(ConstrainedImpersonation, UserTakesTheRequestAndEachValue) {
  EXPECT_THAT(waysToBecome({.name = "bob", .groups = {"g"}}),
              testing::ElementsAre("impersonate-on:user-info:list /pods//; "
                                   "impersonate:user-info authentication.k8s.io/users//bob; "
                                   "impersonate:user-info authentication.k8s.io/groups//g; "
                                   "in g system:authenticated"));
}

TEST(ConstrainedImpersonation, ServiceAccountGetsItsOwnGroups) {
  EXPECT_THAT(waysToBecome({"system:serviceaccount:shop:clerk"}),
              testing::ElementsAre(
                  "impersonate-on:serviceaccount:list /pods//; "
                  "impersonate:serviceaccount authentication.k8s.io/serviceaccounts/shop/clerk; "
                  "in system:serviceaccounts system:serviceaccounts:shop system:authenticated"));
}

TEST(ConstrainedImpersonation, OnlyAPodOnTheNodeIsAssociatedWithIt) {
  const std::string arbitrary =
      "impersonate-on:arbitrary-node:list /pods//; "
      "impersonate:arbitrary-node authentication.k8s.io/nodes//till; "
      "in system:nodes system:authenticated";
  User pod{.name = "system:serviceaccount:shop:clerk",
           .extra = {{"authentication.kubernetes.io/node-name", {"till"}}}};
  EXPECT_THAT(
      waysToBecome({"system:node:till"}, pod),
      testing::ElementsAre(arbitrary, testing::HasSubstr("impersonate:associated-node "
                                                         "authentication.k8s.io/nodes//*;")));
  EXPECT_THAT(waysToBecome({"system:node:other"}, pod), testing::SizeIs(1));
  pod.name = "ann";
  EXPECT_THAT(waysToBecome({"system:node:till"}, pod), testing::ElementsAre(arbitrary));
}

TEST(ConstrainedImpersonation, NoModeFitsWhatKubernetesBars) {
  for (const User& wanted :
       std::vector<User>{{.name = "bob", .groups = {"system:masters"}},
                         {.name = "bob", .groups = {""}},
                         {.name = "bob", .extra = {{"scopes", {"all"}}}},
                         {.name = "system:node:till", .groups = {"g"}},
                         {.name = "system:serviceaccount:shop:clerk", .uid = "1"}}) {
    EXPECT_THAT(waysToBecome(wanted), testing::IsEmpty()) << json::serialize(wanted.toJson());
  }
}

}  // namespace
}  // namespace postern::auth
