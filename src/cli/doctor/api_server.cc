#include "cli/doctor/api_server.h"

#include "async/concurrency.h"
#include "base/encoding.h"
#include "cli/doctor/symptoms.h"
#include "kube/status.h"

namespace postern::doctor {
namespace {

// Requests are spread over the API servers, and each has flags of its own.
constexpr int kEgressProbes = 6;
constexpr Duration kTimeForApiServer = 15s;
constexpr size_t kLargestKubeletAnswer = size_t{1} << 20;

constexpr std::string_view kGiveFlags =
    "Give every kube-apiserver the flags that `postern apiserver-flags` prints, and restart it.";

std::string pathOfPod(const json::Value& pod) {
  return fmt::format("/api/v1/namespaces/{}/pods/{}",
                     percentEncode(json::text(pod, "/metadata/namespace")),
                     percentEncode(json::text(pod, "/metadata/name")));
}

std::string remedyForRequest(const Error& error) {
  const Symptoms symptoms(error);
  if (symptoms.certificateLacksName) {
    return "The kubelet's certificate lacks the name or address that the API server dials, as when "
           "a cloud controller gives the Node another host name. Join the node under that name.";
  }
  if (symptoms.certificateIsRefused) {
    return "The API server does not trust the kubelet's certificate. Have the kubelet serve the "
           "agent's serving-kubelet.crt, or correct --kubelet-certificate-authority.";
  }
  if (symptoms.leadsToOtherNode) {
    return "Give each node a host name of its own, and put Hostname first in the API server's "
           "--kubelet-preferred-address-types, as `postern apiserver-flags` does.";
  }
  if (symptoms.wasDialledDirectly) {
    return "The API server asks for an address that does not lead to this node's tunnel. Put "
           "Hostname first in its --kubelet-preferred-address-types, as `postern apiserver-flags` "
           "does.";
  }
  if (error.fault == Fault::Unauthenticated) {
    return "The kubelet does not trust the API server's --kubelet-client-certificate. Set its "
           "authentication.x509.clientCAFile to the agent's client-ca.crt.";
  }
  if (error.fault == Fault::Forbidden) {
    return "Bind the user of the API server's --kubelet-client-certificate to the ClusterRole "
           "system:kubelet-api-admin.";
  }
  return "See the kubelet's log, and `postern route` for the address in the message.";
}

}  // namespace

Task<Result<std::string>> ApiServerSteps::fetch(std::string path) {
  return withTimeout(
      kTimeForApiServer, "the request",
      kube::bodyOfSuccess(api_.send({.target = std::move(path)}), kLargestKubeletAnswer));
}

Task<json::Value> ApiServerSteps::findRunningPod(bool onNode) {
  const std::string selector =
      "status.phase=Running" + (onNode ? ",spec.nodeName=" + node_.name : "");
  const auto pods =
      co_await api_.get("/api/v1/pods?limit=1&fieldSelector=" + percentEncode(selector));
  co_return pods ? json::at(*pods, "/items/0") : json::Value();
}

Finding ApiServerSteps::explainStrayDial(const Error& error) const {
  const Symptoms symptoms(error);
  if (symptoms.egressSocketIsShut) {
    return broken(
        "the API server cannot open its egress socket: " + error.message,
        "Run a Postern server on the API server's machine, with the --egress-socket that "
        "the egress selector's file names, and mount its folder in the API server's pod.");
  }
  if (error.fault != Fault::Timeout && !symptoms.dialFailed) {
    return broken("the API server did not take the request: " + error.message,
                  "See /postern/readyz and the API server's log.");
  }
  const std::string detail = "the API server's dial did not come to Postern: " + error.message;
  // Such a node is no worse off than it would be with no Postern.
  if (node_.fact("/via") == "direct") return doubtful(detail, std::string(kGiveFlags));
  return broken(detail, std::string(kGiveFlags));
}

Task<Finding> ApiServerSteps::checkEgress() {
  if (!node_.has("/kubernetes")) co_return skipped("the server runs with no Kubernetes");
  if (!node_.has("/hasNode")) {
    co_return broken(fmt::format("the cluster has no Node named {}", node_.name),
                     "Start the kubelet with the agent's kubelet.kubeconfig, and under this name.");
  }
  // No connection to port 0 can be left over from earlier, and nothing is dialled for it.
  std::string path = fmt::format("/api/v1/nodes/{}:0/proxy/", node_.name);
  Result<std::string> answer = co_await fetch(path);
  // It refuses to proxy to a name that it cannot look up. A pod's address it does dial.
  const auto wouldNotDial = [&] {
    if (answer) return false;
    const Symptoms symptoms(answer.error());
    return !symptoms.reachedPostern &&
           (answer.error().fault == Fault::Invalid || symptoms.lacksRight);
  };
  proxiesToNode_ = !wouldNotDial();
  for (const bool onNode : {true, false}) {
    if (!wouldNotDial()) break;
    const json::Value pod = co_await findRunningPod(onNode);
    if (pod.is_null()) continue;
    path = pathOfPod(pod) + ":0/proxy/";
    answer = co_await fetch(path);
  }
  if (wouldNotDial()) {
    co_return doubtful("not proved, as the API server would not dial: " + answer.error().message,
                       "Try again once any pod runs, as a user who may list pods and get "
                       "pods/proxy.");
  }
  for (int probes = 1;; ++probes) {
    if (answer) co_return explainStrayDial({Fault::Timeout, "something else answered it"});
    if (!Symptoms(answer.error()).reachedPostern) co_return explainStrayDial(answer.error());
    if (probes == kEgressProbes) break;
    answer = co_await fetch(path);
  }
  co_return sound(fmt::format("the API server's dial for {} came to Postern", path));
}

Task<Finding> ApiServerSteps::checkRequest() {
  if (!node_.has("/kubernetes")) co_return skipped("the server runs with no Kubernetes");
  const json::Value pod = co_await findRunningPod(/*onNode=*/true);
  if (pod.is_null() && !proxiesToNode_) {
    co_return skipped("no pod runs on the node, and the API server will not proxy to its name");
  }
  const std::string path =
      pod.is_null() ? fmt::format("/api/v1/nodes/{}/proxy/healthz", node_.name)
                    : fmt::format("{}/log?tailLines=0&container={}", pathOfPod(pod),
                                  percentEncode(json::text(pod, "/spec/containers/0/name")));
  const auto answer = co_await fetch(path);
  if (answer) co_return sound("the kubelet answered the API server's request for " + path);
  const Error& error = answer.error();
  if (Symptoms(error).lacksRight) co_return skipped(error.message);
  if (error.fault == Fault::Invalid || error.fault == Fault::NotFound) {
    co_return doubtful(fmt::format("{}: {}", path, error.message),
                       "The pod may be starting or ending; try again.");
  }
  co_return broken(fmt::format("{}: {}", path, error.message), remedyForRequest(error));
}

}  // namespace postern::doctor
