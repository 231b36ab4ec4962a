#include "tenant/setup/fence_probe.h"

#include <array>

#include "async/concurrency.h"
#include "base/crypto.h"
#include "base/encoding.h"
#include "base/json_edit.h"
#include "nodes/approval/probe_pods.h"
#include "nodes/approval/probe_verdict.h"

namespace postern::tenant {
namespace {

constexpr Duration kTimeForProbePod = 3min;
constexpr Duration kTimeForPolicies = 15s;
// One pod echoes on all. Its own policy closes the second, and the dialling pod's the third.
constexpr uint16_t kOpenPort = 8080;
constexpr uint16_t kIngressPort = 8081;
constexpr uint16_t kEgressPort = 8082;

constexpr std::string_view kProbePodForm = R"({
  "metadata": {"name": "$name", "labels": {"probe": "$name"}},
  "spec": {"containers": "$containers", "restartPolicy": "Never", "activeDeadlineSeconds": 900,
    "terminationGracePeriodSeconds": 1, "automountServiceAccountToken": false,
    "securityContext": {"runAsNonRoot": true, "runAsUser": 1000,
                        "seccompProfile": {"type": "RuntimeDefault"}}}})";

constexpr std::string_view kProbeContainerForm = R"({
  "name": "$name", "image": "$image", "args": "$arguments",
  "terminationMessagePolicy": "FallbackToLogsOnError",
  "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}})";

class FenceProbe {
 public:
  FenceProbe(kube::Api& host, std::string home, std::string image)
      : host_(host), home_(std::move(home)), image_(std::move(image)) {}

  Task<Result<>> run() {
    CO_TRY_ASSIGN(const std::string address, co_await startEcho());
    const approval::Target ingress{"a port that the listener's policy closes",
                                   {address, kIngressPort}};
    const approval::Target egress{"a port that the caller's policy closes", {address, kEgressPort}};
    const approval::ProbePlan plan{.open = {ingress, egress},
                                   .closed = {ingress, egress},
                                   .gate = egress,
                                   .control = {address, kOpenPort}};
    CO_TRY_ASSIGN(const auto before, co_await dial("positive", plan.positiveArguments()));
    for (const approval::Target& target : plan.open) {
      if (const Result<> reached = before.outcomeOf(target.address); !reached)
        co_return reached.error().within("with no policy, one pod cannot reach another");
    }
    CO_TRY(co_await allowOnly("echo", "Ingress", kEgressPort));
    CO_TRY(co_await allowOnly("negative", "Egress", kIngressPort));
    CO_TRY_ASSIGN(const auto after, co_await dial("negative", plan.negativeArguments()));
    CO_TRY(approval::judgeGate(plan, after, kTimeForPolicies));
    if (after.hasDialled(ingress.address) && !after.outcomeOf(ingress.address)) co_return {};
    co_return fail(Fault::Forbidden, "a pod could still connect to {}", ingress.name);
  }

 private:
  [[nodiscard]] json::Value container(const std::string& name,
                                      const std::vector<std::string>& arguments) const {
    return json::filledIn(
        kProbeContainerForm,
        {{"name", name}, {"image", image_}, {"arguments", json::arrayOf(arguments)}});
  }

  // A new namespace takes no pod until a controller has given it an account.
  Task<Result<>> start(std::string name, json::Array containers) {
    const json::Value pod =
        json::filledIn(kProbePodForm, {{"name", name}, {"containers", std::move(containers)}});
    for (const auto until = Clock::now() + kTimeForPolicies;; co_await sleepFor(200ms)) {
      const auto made = co_await host_.call("POST", kube::kPods.pathIn(home_), pod);
      if (made) break;
      if (made.error().fault != Fault::Forbidden || Clock::now() > until)
        co_return fail(made.error());
    }
    co_return co_await approval::untilStarted(host_, {home_, name}, kTimeForProbePod);
  }

  Task<Result<std::string>> startEcho() {
    json::Array containers;
    for (const uint16_t port : {kOpenPort, kIngressPort, kEgressPort}) {
      const std::string number = std::to_string(port);
      containers.push_back(container("echo-" + number, {"probe", "echo", "--port", number}));
    }
    CO_TRY(co_await start("echo", std::move(containers)));
    CO_TRY_ASSIGN(const json::Value pod, co_await host_.get(kube::kPods.pathOf({home_, "echo"})));
    co_return json::text(pod, "/status/podIP");
  }

  Task<Result<approval::Findings>> dial(std::string name, std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(),
                     {"probe", "dial", "--wait", formatDuration(kTimeForPolicies)});
    CO_TRY(co_await start(name, json::Array(1, container("dial", arguments))));
    CO_TRY_ASSIGN(const std::string log,
                  co_await approval::outputOf(host_, {home_, name}, kTimeForProbePod));
    co_return approval::Findings::parse(log);
  }

  // Besides the open port.
  Task<Result<>> allowOnly(std::string pod, std::string direction, uint16_t port) {
    json::Value policy = json::filledIn(
        R"({"metadata": {"name": "$pod"},
            "spec": {"podSelector": {"matchLabels": {"probe": "$pod"}}, "policyTypes": ["$type"]}})",
        {{"pod", pod}, {"type", direction}});
    json::put(policy, direction == "Ingress" ? "/spec/ingress" : "/spec/egress",
              json::filledIn(R"([{"ports": [{"port": "$open"}, {"port": "$port"}]}])",
                             {{"open", kOpenPort}, {"port", port}}));
    CO_TRY(co_await host_.call("POST", kube::kPolicies.pathIn(home_), std::move(policy)));
    co_return {};
  }

  kube::Api& host_;
  std::string home_;
  std::string image_;
};

}  // namespace

// The namespace has the tenant's label, so `tenant delete` finds one that a killed run has left.
Task<Result<>> probeFence(OwnedObjects& own, std::string image) {
  const std::string home = "postern-probe-" + toHex(randomBytes(5));
  json::Value wanted;
  json::put(wanted, "/metadata/name", json::Value(home));
  json::put(wanted, "/metadata/labels", kube::toJson(podSecurityLabels("restricted")));
  CO_TRY(co_await own.putNamespace(std::move(wanted)));
  FenceProbe probe(own.host(), home, std::move(image));
  const Result<> outcome = co_await probe.run();
  CO_TRY(co_await own.remove({kube::kNamespaces, {"", home}}));
  co_return outcome;
}

}  // namespace postern::tenant
