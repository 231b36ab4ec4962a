#include "gateway/audit/policy.h"

#include "base/testing.h"
#include "gateway/audit/secrets.h"
#include "kube/yaml.h"

namespace postern::gateway::audit {
namespace {

Result<Policy> policyWith(const std::string& rule) {
  return Policy::parse(
      kube::parseYaml("{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{" + rule + "}]}")
          .value());
}

bool covers(const std::string& rule, std::string_view target) {
  const auth::User user{.name = "ann", .groups = {"staff"}};
  const kube::RequestInfo info = kube::RequestInfo::parse("GET", target).value();
  return policyWith("level: Request, " + rule).value().coverageOf(user, info).level ==
         Level::Request;
}

TEST(AuditPolicy, RulesMatchAsInKubernetes) {
  const std::string log = "/api/v1/namespaces/a/pods/p/log";
  for (const char* rule :
       {"users: [ann], userGroups: [x, staff], verbs: [get]", "namespaces: [a]",
        "resources: [{group: ''}]", "resources: [{resources: [pods/log], resourceNames: [p]}]",
        "resources: [{resources: [pods/*]}]", "resources: [{resources: ['*/log']}]"}) {
    EXPECT_TRUE(covers(rule, log)) << rule;
  }
  for (const char* rule : {"users: [bob]", "users: [ann], verbs: [list]", "namespaces: ['']",
                           "resources: [{resources: [pods]}]", "resources: [{group: apps}]",
                           "nonResourceURLs: ['*']"}) {
    EXPECT_FALSE(covers(rule, log)) << rule;
  }
  EXPECT_TRUE(covers("nonResourceURLs: [/health*]", "/healthz"));
  EXPECT_FALSE(covers("nonResourceURLs: [/health]", "/healthz"));
  EXPECT_FALSE(covers("namespaces: ['']", "/healthz"));
}

TEST(AuditPolicy, MistakeIsNamedWithItsRule) {
  EXPECT_THAT(policyWith("level: None, user: [ann]"), Fails(Fault::Invalid, "rule 1: unknown key"));
  EXPECT_THAT(policyWith("level: None, users: ann"), Fails(Fault::Invalid, "users must be a list"));
  EXPECT_THAT(policyWith("level: All"), Fails(Fault::Invalid, "level \"All\" is not one of"));
  EXPECT_THAT(policyWith("level: None, nonResourceURLs: [/*/x]"), Fails(Fault::Invalid, "its end"));
}

TEST(AuditSecrets, QueryKeepsAllButCredentials) {
  EXPECT_EQ(withoutSecrets("/p?a=1&Access_%54oken=t&;password=p"),
            "/p?a=1&Access_%54oken=REDACTED&;password=REDACTED");
}

}  // namespace
}  // namespace postern::gateway::audit
