#include "server/rbac.h"

#include "auth/reviewer.h"
#include "base/text.h"
#include "gateway/cluster_objects.h"
#include "metrics_api/registration.h"

namespace postern::server {
namespace {

using Texts = std::vector<std::string>;

struct Rule {
  std::string inNamespace;  // Empty for the whole cluster.
  std::string group;
  std::string resource;  // Or a path, which starts with a slash.
  Texts verbs;
  std::string name;  // Empty for any.
};

constexpr const char* kAuthentication = "authentication.k8s.io";
constexpr const char* kRbac = "rbac.authorization.k8s.io";

void addImpersonation(std::vector<Rule>& rules, const Texts& moreExtras) {
  const Texts impersonate{"impersonate"};
  for (const char* resource : {"users", "groups", "serviceaccounts"}) {
    rules.push_back({"", "", resource, impersonate});
  }
  rules.push_back({"", kAuthentication, "uids", impersonate});
  Texts extras = moreExtras;
  for (const char* key : {"credential-id", "pod-name", "pod-uid", "node-name", "node-uid"}) {
    extras.push_back(fmt::format("authentication.kubernetes.io/{}", key));
  }
  for (const std::string& key : extras) {
    rules.push_back({"", kAuthentication, "userextras/" + key, impersonate});
  }
}

void addMetricsApi(std::vector<Rule>& rules) {
  const Texts apply{"create", "patch"};
  const std::string inNamespace(metrics_api::kServiceNamespace);
  const std::string service(metrics_api::kServiceName);
  rules.insert(rules.end(), {{"kube-system",
                              "",
                              "configmaps",
                              {"list", "watch"},
                              std::string(metrics_api::kAggregatorTrustName)},
                             {"",
                              "apiregistration.k8s.io",
                              "apiservices",
                              {"get", "create", "patch"},
                              std::string(metrics_api::kApiServiceName)},
                             {inNamespace, "", "services", apply, service},
                             {inNamespace, "", "endpoints", apply, service},
                             {inNamespace, "discovery.k8s.io", "endpointslices", apply, service}});
}

std::vector<Rule> rulesFor(const Config& config) {
  const Texts apply{"create", "patch"};
  std::vector<Rule> rules{
      {"", "", "/readyz", {"get"}},
      {"", kAuthentication, "tokenreviews", {"create"}},
      {"", "authorization.k8s.io", "subjectaccessreviews", {"create"}},
      // Routes, and the names that a joining node may not take.
      {"", "", "nodes", {"get", "list", "watch"}},
      // Tokens' and agents' labels and taints, and quarantine.
      {"", "", "nodes", apply},
      {"", "", "services", {"get"}},
      {"", "networking.k8s.io", "servicecidrs", {"list", "watch"}},
      // Node records and tokens; records that wait for their Secrets, and how that ends; the
      // waiting room.
      {"kube-system", "", "secrets", {"get", "list", "watch", "create", "patch", "delete"}},
      {"kube-system",
       "coordination.k8s.io",
       "leases",
       {"get", "list", "watch", "create", "patch", "delete"}},
      {"default", "", "events", {"create"}},
      // The node proxy's user.
      {"", kRbac, "clusterrolebindings", apply, std::string(gateway::kKubeletClientUser)},
      {"", kRbac, "clusterroles", {"bind"}, "system:kubelet-api-admin"},
  };
  if (config.policy.mode >= tunnel::EgressMode::Pod || config.servesMetricsApi) {
    rules.push_back({"", "", "pods", {"list", "watch"}});
  }
  if (config.servesMetricsApi) addMetricsApi(rules);
  if (config.advertiseAddress) {
    rules.push_back({"default", "", "endpoints", apply, "kubernetes"});
    rules.push_back({"default", "discovery.k8s.io", "endpointslices", apply, "kubernetes"});
  } else {
    rules.push_back({"default", "", "endpoints", {"get"}, "kubernetes"});
  }
  if (config.encryptsSecrets) {
    rules.push_back({"", "", "/metrics", {"get"}});
    rules.push_back({"", "", "secrets", {"get", "list", "patch"}});
  }
  if (config.gateway.forwarding == gateway::Forwarding::Impersonation) {
    addImpersonation(rules, config.impersonatedExtras);
  }
  return rules;
}

// JSON is YAML, and keeps any text a text.
std::string flowList(const Texts& items) { return json::serialize(json::arrayOf(items)); }

std::string asYaml(const Rule& rule) {
  std::string text = rule.resource.starts_with('/')
                         ? fmt::format("- nonResourceURLs: {}\n", flowList({rule.resource}))
                         : fmt::format("- apiGroups: {}\n  resources: {}\n", flowList({rule.group}),
                                       flowList({rule.resource}));
  if (!rule.name.empty()) text += fmt::format("  resourceNames: {}\n", flowList({rule.name}));
  return text + fmt::format("  verbs: {}\n", flowList(rule.verbs));
}

kube::RequestInfo attributesOf(const Rule& rule, const std::string& verb) {
  if (rule.resource.starts_with('/')) return {.verb = verb, .path = rule.resource};
  const auto [resource, subresource] =
      cut(rule.resource, "/")
          .value_or(std::pair<std::string_view, std::string_view>(rule.resource, ""));
  return {.isResource = true,
          .verb = verb,
          .group = rule.group,
          .inNamespace = rule.inNamespace,
          .resource = std::string(resource),
          .subresource = std::string(subresource),
          .name = rule.name};
}

std::string inWords(const kube::RequestInfo& attributes) {
  if (!attributes.isResource) return attributes.verb + " " + attributes.path;
  const auto after = [](const char* lead, const std::string& text) {
    return text.empty() ? "" : lead + text;
  };
  return attributes.verb + " " + attributes.resource + after(".", attributes.group) +
         after("/", attributes.subresource) + after(" named ", attributes.name) +
         after(" in ", attributes.inNamespace);
}

}  // namespace

std::string rbacManifests(const Config& config, const RbacSubject& subject) {
  std::map<std::string, std::string> rulesByNamespace;
  std::vector<Rule> all = rulesFor(config);
  // A server is ready without it, since only nodes with an API cache need it.
  if (config.offlineGrace > 0s) all.push_back({"", "", "pods", {"list", "watch", "patch"}});
  // And without these, since it can forward each watch.
  for (const auto& [resource, group] : config.gateway.sharedResources)
    all.push_back({"", group, resource, {"list", "watch"}});
  for (const Rule& rule : all) rulesByNamespace[rule.inNamespace] += asYaml(rule);
  json::Object who{{"kind", subject.kind}, {"name", subject.name}};
  if (!subject.inNamespace.empty()) who["namespace"] = subject.inNamespace;

  Texts documents;
  for (const auto& [inNamespace, rules] : rulesByNamespace) {
    documents.push_back(fmt::format(R"(apiVersion: {0}/v1
kind: {1}
metadata:
  name: postern{2}
rules:
{3}---
apiVersion: {0}/v1
kind: {1}Binding
metadata:
  name: postern{2}
roleRef:
  apiGroup: {0}
  kind: {1}
  name: postern
subjects:
- {4}
)",
                                    kRbac, inNamespace.empty() ? "ClusterRole" : "Role",
                                    inNamespace.empty() ? "" : "\n  namespace: " + inNamespace,
                                    rules, json::serialize(who)));
  }
  return joinWith(documents, "---\n");
}

Task<Result<Texts>> missingRights(kube::Api& api, const Config& config) {
  Texts missing;
  for (const Rule& rule : rulesFor(config)) {
    for (const std::string& verb : rule.verbs) {
      const kube::RequestInfo attributes = attributesOf(rule, verb);
      json::Object review{{"spec", auth::accessReviewSpec(attributes)}};
      CO_TRY_ASSIGN(
          const json::Value verdict,
          co_await api.call("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
                            std::move(review)));
      if (!json::flag(verdict, "/status/allowed")) missing.push_back(inWords(attributes));
    }
  }
  co_return missing;
}

}  // namespace postern::server
