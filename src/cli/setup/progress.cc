#include "cli/setup/progress.h"

#include <algorithm>

#include "kube/causes.h"
#include "kube/labels_and_taints.h"
#include "kube/objects.h"
#include "nodes/join/protocol.h"

namespace postern::setup {

Progress progressOfAgent(const Unit& agent) {
  if (!agent.isActive) return {false, "the agent is not running", kAgentUnit};
  if (agent.status.starts_with("tunnel connected")) return {true, agent.status};
  // The server's words have the command to run.
  if (join::isWaiting(kube::recognized({Fault::Unavailable, agent.status})))
    return {false, "waiting for approval: " + agent.status};
  return {false, "waiting for the agent: " + agent.status, kAgentUnit};
}

Progress progressOfNode(const Result<json::Value>& node, const Cluster& cluster) {
  if (!node && node.error().fault != Fault::NotFound)
    return {false, "waiting for the API server: " + node.error().message, kAgentUnit};
  const json::Value found = node.value_or(nullptr);
  const json::Value& ready = kube::readyConditionOf(found);
  if (ready.is_null()) return {false, "waiting for the kubelet to register", kKubeletUnit};

  const std::string name = json::text(found, "/metadata/name");
  const bool isQuarantined = std::ranges::any_of(
      json::items(found, "/spec/taints"),
      [](const json::Value& taint) { return json::text(taint, "/key") == kube::kQuarantineTaint; });
  if (json::text(ready, "/status") == "True") {
    if (!isQuarantined) return {true, fmt::format("node {} is Ready", name)};
    return {true, fmt::format("node {0} is Ready, and waiting for approval in quarantine: run "
                              "`postern node approve {0}` on the server",
                              name)};
  }
  const std::string why = json::text(ready, "/message");
  if (!why.contains("NetworkPluginNotReady"))
    return {false, "waiting for the kubelet: " + why, kKubeletUnit};
  if (cluster.hasPodNetwork) return {false, "waiting for the pod network", kAgentUnit};
  return {false,
          "waiting for a network plugin: the server has no --pod-network, so install one, such as "
          "Calico or Cilium"};
}

}  // namespace postern::setup
