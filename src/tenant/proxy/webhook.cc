#include "tenant/proxy/webhook.h"

#include "auth/holder.h"
#include "base/crypto.h"
#include "base/encoding.h"
#include "base/json_edit.h"
#include "gateway/cluster_objects.h"
#include "kube/metrics_group.h"
#include "kube/status.h"
#include "tenant/data_dir.h"
#include "tenant/owned_objects.h"
#include "tenant/proxy/reviews.h"
#include "tenant/sync/watches.h"

namespace postern::tenant::proxy {
namespace {

// Mutating webhooks run in the order of their names, and this one should see what others have done.
constexpr std::string_view kConfigurationName = "zz-postern";
constexpr kube::Kind kMutatingWebhooks{kAdmissionPrefix, "mutatingwebhookconfigurations",
                                       "MutatingWebhookConfiguration"};
constexpr kube::Kind kValidatingWebhooks{kAdmissionPrefix, "validatingwebhookconfigurations",
                                         "ValidatingWebhookConfiguration"};
constexpr kube::Kind kApiServices{"/apis/apiregistration.k8s.io/v1", "apiservices", "APIService"};
constexpr Duration kTimeToBeCalled = 15s;

// While the proxy is down, only controllers can write, and they must be able to.
constexpr std::string_view kWebhookForm = R"({
  "name": "$name", "clientConfig": {"url": "$url", "caBundle": "$ca"}, "rules": "$rules",
  "admissionReviewVersions": ["v1"], "sideEffects": "NoneOnDryRun", "failurePolicy": "Ignore",
  "timeoutSeconds": 20, "matchConditions": [{"name": "matters", "expression": "$condition"}]})";

constexpr std::string_view kMetricsServiceForm = R"({
  "apiVersion": "v1", "kind": "Service", "metadata": {"namespace": "$namespace", "name": "$name"},
  "spec": {"type": "ExternalName", "externalName": "$host"}})";

constexpr std::string_view kApiServiceForm = R"({
  "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "$api"},
  "spec": {"group": "$group", "version": "v1beta1", "groupPriorityMinimum": 100,
           "versionPriority": 100, "caBundle": "$ca",
           "service": {"namespace": "$namespace", "name": "$name", "port": "$port"}}})";

json::Value webhookRule(const sync::VettedResource& what,
                        const std::vector<std::string>& operations) {
  return json::filledIn(R"({"apiGroups": ["$group"], "apiVersions": ["$version"],
                            "resources": ["$resource"], "operations": "$operations"})",
                        {{"group", what.group},
                         {"version", what.version},
                         {"resource", what.resource},
                         {"operations", json::arrayOf(operations)}});
}

// Kubernetes' own controllers make what the syncer has accepted, or what it does not copy. Their
// pods and claims are vetted, so that they can say why those fail.
std::string conditionOfWrites() {
  return fmt::format(
      "request.operation == 'CONNECT' || ("
      "!(request.userInfo.username in ['{}', 'system:apiserver']) && "
      "(request.kind.kind in ['Pod', 'PersistentVolumeClaim'] || "
      "!request.userInfo.username.matches('^system:serviceaccount:kube-system:.*-controller$')) && "
      "(request.operation == 'CREATE' || request.kind.kind in ['Ingress', 'Node', 'Service'] || "
      "!has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec))",
      kPosternUser);
}

// An ExternalName cannot be an IPv6 address.
std::string asExternalName(const HostPort& address) {
  return address.host == "::1" ? "localhost" : address.host;
}

Task<Result<>> registerMetricsApi(Clusters& clusters, const HostPort& address,
                                  std::string caBundle) {
  const ObjectName service = sync::metricsService();
  const ObjectName api{"", fmt::format("v1beta1.{}", kube::kMetricsGroup)};
  const json::Object values{{"namespace", service.inNamespace}, {"name", service.name},
                            {"host", asExternalName(address)},  {"port", address.port},
                            {"group", kube::kMetricsGroup},     {"api", api.name},
                            {"ca", std::move(caBundle)}};
  kube::Api& tenant = clusters.tenant;
  if (clusters.tenantSpec.servesMetricsApi) {
    CO_TRY(co_await tenant.apply(kube::kServices.pathOf(service),
                                 json::filledIn(kMetricsServiceForm, values).as_object()));
    co_return co_await tenant.apply(kApiServices.pathOf(api),
                                    json::filledIn(kApiServiceForm, values).as_object());
  }
  const auto present = co_await tenant.get(kApiServices.pathOf(api));
  if (present && json::text(*present, "/spec/service/name") == service.name)
    CO_TRY(co_await tenant.call("DELETE", kApiServices.pathOf(api), {}));
  co_return {};
}

}  // namespace

Webhook::Webhook(Clusters& clusters, HostPort address, pki::Chain serverCa)
    : clusters_(clusters),
      address_(std::move(address)),
      caBundle_(toBase64(pki::toPem(serverCa))),
      path_("/postern/admission/" + toHex(randomBytes(16))) {}

bool Webhook::isCalledBy(const http::Request& request) const {
  return secretsEqual(request.path().substr(0, path_.size()), path_);
}

Task<http::Response> Webhook::serve(const auth::Peer& peer, http::Request& request) {
  auth::claimConnection(peer, {"the API server", auth::kReservedForControlPlane});
  ++calls_;
  const bool mutates = request.path().ends_with("/mutate");
  const auto body = co_await withTimeout(kTimeToBeCalled, "the review",
                                         http::readBody(request.body, kube::kLargestReply));
  auto review = body ? json::parse(*body) : fail(body.error());
  if (!review || !json::at(*review, "/request/object").is_object())
    co_return kube::statusResponse({Fault::Invalid, "the body is no AdmissionReview"});
  co_return kube::jsonResponse(co_await answerReview(clusters_, *std::move(review), mutates));
}

Task<> Webhook::keepRegistered() {
  Signal changed;
  sync::Watches watches;
  for (const kube::Kind kind : {kMutatingWebhooks, kValidatingWebhooks}) {
    watches.start(
        clusters_.tenant, kind.pathIn(""),
        [&](const ObjectName& /*name*/, const json::Value* /*object*/) { changed.notify(); },
        sync::withName(kConfigurationName));
  }
  co_await gateway::keep("the admission webhook", std::bind_front(&Webhook::registerAll, this),
                         changed);
}

Task<Result<>> Webhook::registerAll() {
  json::Array validated;
  for (const sync::VettedResource& what : clusters_.syncer.vettedResources())
    validated.push_back(webhookRule(what, {"CREATE", "UPDATE"}));
  for (const char* stream : {"pods/exec", "pods/attach", "pods/portforward"})
    validated.push_back(webhookRule({"", stream}, {"CONNECT"}));
  json::Array mutated(1, webhookRule({"", "services"}, {"CREATE", "UPDATE"}));
  const TenantSpec& tenantSpec = clusters_.tenantSpec;
  if (!tenantSpec.defaultRequests.empty() || !tenantSpec.defaultLimits.empty())
    mutated.push_back(webhookRule({"", "pods"}, {"CREATE"}));
  for (const auto& [kind, verb, rules] : {std::tuple(kMutatingWebhooks, "mutate", &mutated),
                                          {kValidatingWebhooks, "validate", &validated}}) {
    const json::Value webhook = json::filledIn(
        kWebhookForm, {{"name", "host.tenant.postern"},
                       {"url", fmt::format("https://{}{}/{}", address_.text(), path_, verb)},
                       {"ca", caBundle_},
                       {"rules", *rules},
                       {"condition", conditionOfWrites()}});
    const ObjectName name{"", std::string(kConfigurationName)};
    CO_TRY(co_await clusters_.tenant.apply(kind.pathOf(name),
                                           {{"apiVersion", kind.apiVersion()},
                                            {"kind", kind.name},
                                            {"metadata", json::Object{{"name", name.name}}},
                                            {"webhooks", json::Array(1, webhook)}}));
  }
  const Result<> called = co_await awaitCall();
  const Result<> served = co_await registerMetricsApi(clusters_, address_, caBundle_);
  tried_.open();
  co_return called ? served : called;
}

// The validating one is written last, and admission comes before the search for the pod.
Task<Result<>> Webhook::awaitCall() {
  for (const auto until = Clock::now() + kTimeToBeCalled; calls_ == 0; co_await sleepFor(20ms)) {
    if (Clock::now() > until)
      co_return fail(Fault::Unreachable, "the API server does not call it at {}", address_.text());
    const std::string path = kube::kPods.pathOf({"kube-system", "postern-probe"}) + "/attach";
    std::ignore = co_await clusters_.tenant.call("POST", path, {});
  }
  co_return {};
}

}  // namespace postern::tenant::proxy
