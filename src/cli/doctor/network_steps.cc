#include "cli/doctor/network_steps.h"

#include <algorithm>
#include <string_view>

#include "base/encoding.h"
#include "base/text.h"
#include "kube/objects.h"

namespace postern::doctor {
namespace {

constexpr std::string_view kApplyAddons =
    "Run `postern addons --config /etc/postern/server.yaml | kubectl apply -f -` on a server.";
constexpr std::string_view kMetricsGroupPath = "/apis/metrics.k8s.io/v1beta1";

bool isWell(const Finding& finding) { return finding.status == Finding::Status::Ok; }

bool isReadyPod(const json::Value& pod) {
  return json::text(kube::readyConditionOf(pod), "/status") == "True";
}

Finding explainPodNetworkDown(const NodeFacts& node) {
  const std::string cause = node.fact("/podNetwork/cause");
  const std::string reason = node.fact("/podNetwork/reason");
  if (node.fact("/podNetwork/state") == "unknown")
    return doubtful(reason, "See `postern peer list`, or ask that server with --server.");
  if (cause == "quarantine") return skipped(reason + ", so it sends and receives no packets");
  if (cause == "tunnel") return doubtful(reason, "Start the node's agent, and check again.");
  if (cause == "server") return broken(reason, "Give every server --pod-network.");
  if (cause == "agent")
    return broken(reason, "Run this release of `postern agent` on it, with its own tunnel.");
  if (cause == "range") {
    return broken(reason,
                  "Give kube-controller-manager the flags of `postern controller-manager-flags`. A "
                  "Node keeps the range that it has: for another, delete it and join again.");
  }
  return broken(reason, reason.contains("CAP_NET_ADMIN")
                            ? "Run the agent with CAP_NET_ADMIN, as `postern join` does."
                            : "Mend that on the node. Its agent tries again by itself.");
}

std::string describeUnreadyPod(const json::Value& pod) {
  const json::Value& waiting = json::at(pod, "/status/containerStatuses/0/state/waiting");
  const std::string why = json::text(waiting, "/reason");
  const std::string message = json::text(waiting, "/message");
  return fmt::format("the node's DNS pod, {}, is not ready{}{}", json::text(pod, "/metadata/name"),
                     why.empty() ? "" : ": " + why, message.empty() ? "" : ": " + message);
}

std::string remedyForUnreadyDns(const json::Value& pod) {
  const json::Value& state = json::at(pod, "/status/containerStatuses/0/state");
  const std::string name = json::text(pod, "/metadata/name");
  if (json::text(state, "/waiting/reason").contains("Image"))
    return "Let the node pull that image, or give `postern addons` a mirror in --dns-image.";
  if (json::at(state, "/running").is_null())
    return fmt::format("See `kubectl describe -n kube-system pod {}`.", name);
  return fmt::format(
      "See `kubectl logs -n kube-system {}`. CoreDNS is ready once it reaches the `kubernetes` "
      "Service, which needs kube-proxy on the node, a firewall that forwards, and an "
      "--advertise-address on the server that "
      "the node can reach.",
      name);
}

}  // namespace

std::vector<Step> NetworkSteps::steps() {
  return {{"pod-network", [this] { return checkPodNetwork(); }},
          {"cluster-dns", [this] { return checkDns(); }},
          {"metrics", [this] { return checkMetrics(); }}};
}

Task<Finding> NetworkSteps::checkPodNetwork() {
  const std::string state = node_.fact("/podNetwork/state");
  if (state.empty() || state == "off") co_return skipped("the server runs without --pod-network");
  if (state != "up") co_return explainPodNetworkDown(node_);
  const auto object = co_await api_.get("/api/v1/nodes/" + node_.name);
  const std::string unready =
      json::text(kube::readyConditionOf(object.value_or(nullptr)), "/message");
  if (unready.contains("NetworkPluginNotReady")) {
    co_return broken("its kubelet says: " + unready,
                     "Install the standard CNI plugins, and give the agent the container "
                     "runtime's folder in --cni-conf-dir, usually /etc/cni/net.d.");
  }
  Finding finding = sound("no other node is in the network");
  for (const json::Value& target : json::items(node_.facts, "/probeTargets")) {
    finding = co_await checkPacketsTo(target);
    if (isWell(finding)) break;
  }
  finding.detail = fmt::format(
      "it has {}; {}", joinWith(json::texts(node_.facts, "/podRanges"), " and "), finding.detail);
  co_return finding;
}

Task<Finding> NetworkSteps::checkPacketsTo(const json::Value& target) {
  const std::string other = json::text(target, "/node");
  // A pod is the better proof, since its node must forward the packets.
  const json::Value pods = (co_await listDnsPodsOn(other)).value_or(nullptr);
  const json::Array& dns = json::items(pods, "/items");
  const bool hasPod = !dns.empty() && !json::text(dns.front(), "/status/podIP").empty();
  std::vector<std::string> addresses = json::texts(target, "/addresses");
  if (hasPod) {
    addresses.clear();
    for (const json::Value& each : json::items(dns.front(), "/status/podIPs"))
      addresses.push_back(json::text(each, "/ip"));
  }
  for (const std::string& address : addresses) {
    json::Object check{{"kind", "packets"}, {"address", address}, {"dns", hasPod}};
    const auto line = co_await inspect_(std::move(check));
    if (!line) co_return skipped("asking its agent: " + line.error().message);
    if (json::text(*line, "/status") == "passed") continue;
    co_return broken(
        fmt::format("no packet came back from node {}: {}", other, json::text(*line, "/detail")),
        fmt::format(
            "See that `ip route get {}` on the node gives postern0, that neither node's "
            "firewall drops what it receives or forwards from postern0, and `postern doctor {}`.",
            address, other));
  }
  co_return sound(fmt::format("packets go to node {} and back", other));
}

Task<Finding> NetworkSteps::checkDns() {
  if (node_.fact("/podNetwork/state") != "up") co_return skipped("it is not in the pod network");
  const auto service = co_await api_.get("/api/v1/namespaces/kube-system/services/kube-dns");
  if (!service && service.error().fault != Fault::NotFound)
    co_return skipped(service.error().message);
  if (!service)
    co_return doubtful("the cluster has no Service kube-dns", std::string(kApplyAddons));
  const bool isLocal = json::text(*service, "/spec/internalTrafficPolicy") == "Local";
  if (isLocal) {
    if (Finding pod = co_await checkDnsPod(); !pod.remedy.empty()) co_return pod;
  }
  const std::string address = json::text(*service, "/spec/clusterIP");
  json::Object check{
      {"kind", "dns"}, {"address", address}, {"domain", node_.fact("/clusterDomain")}};
  const auto line = co_await inspect_(std::move(check));
  if (!line) co_return skipped("asking its agent: " + line.error().message);
  const std::string detail = json::text(*line, "/detail");
  if (json::text(*line, "/status") != "passed") {
    co_return broken(detail,
                     "If nothing answers, see that kube-proxy runs on the node, and that no "
                     "firewall drops forwarded packets. If DNS lacks the name, apply `postern "
                     "addons` with the server's --cluster-domain.");
  }
  if (Finding told = co_await checkKubeletsResolver(address); !told.remedy.empty()) co_return told;
  co_return sound(fmt::format("asked from the node, {}", detail));
}

Task<Result<json::Value>> NetworkSteps::listDnsPodsOn(std::string node) {
  co_return co_await api_.get(
      fmt::format("/api/v1/namespaces/kube-system/pods?labelSelector={}&fieldSelector={}",
                  percentEncode("k8s-app=kube-dns"), percentEncode("spec.nodeName=" + node)));
}

Task<Finding> NetworkSteps::checkDnsPod() {
  const auto list = co_await listDnsPodsOn(node_.name);
  if (!list) co_return skipped(list.error().message);
  const json::Array& pods = json::items(*list, "/items");
  if (pods.empty()) {
    co_return broken("pods ask their own node's DNS, and this node runs none",
                     "See `kubectl describe -n kube-system daemonset coredns-local`. If there is "
                     "none: " +
                         std::string(kApplyAddons));
  }
  if (std::ranges::any_of(pods, isReadyPod)) co_return sound("its DNS pod is ready");
  co_return broken(describeUnreadyPod(pods.front()), remedyForUnreadyDns(pods.front()));
}

Task<Finding> NetworkSteps::checkKubeletsResolver(std::string address) {
  const auto config = co_await api_.get(fmt::format("/api/v1/nodes/{}/proxy/configz", node_.name));
  if (!config) co_return skipped(config.error().message);
  const std::vector<std::string> given = json::texts(*config, "/kubeletconfig/clusterDNS");
  if (std::ranges::count(given, address) != 0) co_return sound("its pods are given that address");
  const std::string remedy = fmt::format(
      "Set `clusterDNS: [{}]` and `clusterDomain: {}` in the kubelet's configuration, restart it, "
      "and replace its pods.",
      address, node_.fact("/clusterDomain"));
  if (given.empty()) co_return broken("its kubelet tells pods of no cluster DNS", remedy);
  // It may be a cache in front of the Service.
  co_return doubtful(
      fmt::format("its kubelet tells pods to ask {}, not {}", joinWith(given, ", "), address),
      remedy);
}

Task<Finding> NetworkSteps::checkMetrics() {
  if (!node_.has("/metricsApi")) co_return skipped("the server runs without --metrics-api");
  const auto group = co_await api_.get(std::string(kMetricsGroupPath));
  if (!group) {
    co_return broken(
        "the API server gives no metrics.k8s.io: " + group.error().message,
        group.error().fault == Fault::NotFound
            ? "The server registers it, or logs why it cannot. Apply what `postern rbac` prints."
            : "See `kubectl describe apiservice v1beta1.metrics.k8s.io`. Every server needs "
              "--metrics-api, and every API server the flags of `postern apiserver-flags`.");
  }
  const auto figures = co_await api_.get(fmt::format("{}/nodes/{}", kMetricsGroupPath, node_.name));
  if (figures) {
    co_return sound(fmt::format("the metrics API has its usage: {} of CPU, and {} of memory",
                                json::text(*figures, "/usage/cpu"),
                                json::text(*figures, "/usage/memory")));
  }
  const Error& error = figures.error();
  if (error.fault == Fault::Forbidden)
    co_return sound("the metrics API answers; these credentials may not read the node's usage");
  if (error.message.contains("not measured it twice"))
    co_return doubtful(error.message, "A rate takes two samples. Try again in half a minute.");
  co_return broken(
      error.message,
      fmt::format("See that `kubectl get --raw /api/v1/nodes/{}/proxy/metrics/resource` "
                  "answers, and that the server's --kubelet-certificate-authority "
                  "covers the kubelet.",
                  node_.name));
}

}  // namespace postern::doctor
