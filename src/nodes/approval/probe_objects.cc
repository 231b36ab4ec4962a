#include "nodes/approval/probe_objects.h"

#include <array>

namespace postern::approval {
namespace {

constexpr const char* kRoleLabel = "postern/probe-role";
constexpr const char* kPodLabel = "postern/probe-name";
constexpr std::array<const char*, 3> kRoleNames{"echo", "positive", "negative"};

// With a workload's labels, a ReplicaSet would adopt it but for its owner, and a Service would send
// it users but for the readiness gate that nothing opens.
constexpr std::string_view kPodForm = R"({
  "metadata": {"namespace": "$namespace", "name": "$name", "labels": "$labels",
    "ownerReferences": [
      {"apiVersion": "v1", "kind": "Node", "name": "$owner", "uid": "$uid", "controller": true}]},
  "spec": {"nodeName": "$node", "containers": "$containers", "restartPolicy": "Never",
    "activeDeadlineSeconds": "$lifetime", "terminationGracePeriodSeconds": 1,
    "tolerations": [{"operator": "Exists"}],
    "readinessGates": [{"conditionType": "postern/never-ready"}],
    "automountServiceAccountToken": false, "enableServiceLinks": false,
    "securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "runAsGroup": 1000,
      "seccompProfile": {"type": "RuntimeDefault"}}}})";

constexpr std::string_view kContainerForm = R"({
  "name": "$name", "image": "$image", "imagePullPolicy": "Always", "args": "$arguments",
  "terminationMessagePolicy": "FallbackToLogsOnError",
  "resources": {"requests": "$requests", "limits": "$limits"},
  "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
    "capabilities": {"drop": ["ALL"]}}})";

constexpr std::string_view kServiceForm = R"({
  "metadata": {"namespace": "$namespace", "name": "$name"},
  "spec": {"selector": "$selector", "publishNotReadyAddresses": true,
    "ipFamilyPolicy": "PreferDualStack",
    "ports": [{"name": "echo", "port": "$port"}, {"name": "control", "port": "$control"}]}})";

constexpr std::string_view kIngressForm = R"({
  "metadata": {"namespace": "$namespace", "name": "$name"},
  "spec": {"podSelector": "$pods", "policyTypes": ["Ingress"],
    "ingress": [{"from": "$from", "ports": "$ports"}]}})";

constexpr std::string_view kEgressForm = R"({
  "metadata": {"namespace": "$namespace", "name": "$name"},
  "spec": {"podSelector": "$pods", "policyTypes": ["Egress"], "egress": ["$rule"]}})";

json::Value named(std::string_view form, const ObjectName& name, json::Object values) {
  values["namespace"] = name.inNamespace;
  values["name"] = name.name;
  return filledIn(form, values);
}

json::Array portList(const std::vector<json::Value>& ports) {
  json::Array list;
  for (const json::Value& port : ports) list.push_back(json::Object{{"port", port}});
  return list;
}

}  // namespace

ObjectName ProbeObjects::nameFor(std::string_view suffix) const {
  return {run_.profile.workload.inNamespace, fmt::format("postern-probe-{}-{}", run_.id, suffix)};
}

Labels ProbeObjects::labelsOf(Role role, const ObjectName& pod) const {
  Labels labels = role == Role::Positive ? Labels() : run_.profile.workloadLabelsOf(pod.name);
  labels[std::string(kRunLabel)] = run_.id;
  labels[kRoleLabel] = kRoleNames[std::to_underlying(role)];
  labels[kPodLabel] = pod.name;
  return labels;
}

uint16_t ProbeObjects::controlPort() const {
  const uint16_t port = run_.profile.workload.port;
  return static_cast<uint16_t>(port == UINT16_MAX ? port - 1 : port + 1);
}

json::Value ProbeObjects::echoPod(const ObjectName& name, const std::string& node) const {
  const auto echo = [&](std::string_view title, uint16_t port) {
    return container(title, {"probe", "echo", "--port", std::to_string(port), "--name", name.name});
  };
  json::Array containers;
  containers.push_back(echo("echo", run_.profile.workload.port));
  if (node == run_.candidate.name) containers.push_back(echo("control", controlPort()));
  return pod(Role::Echo, name, node, std::move(containers));
}

json::Value ProbeObjects::echoService(const ObjectName& name) const {
  return named(kServiceForm, name,
               {{"selector", json::Object{{kPodLabel, name.name}}},
                {"port", run_.profile.workload.port},
                {"control", controlPort()}});
}

json::Value ProbeObjects::dialPod(Role role, const ObjectName& name,
                                  std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(), {"probe", "dial", "--wait",
                                       fmt::format("{}ms", run_.profile.probes.wait / 1ms)});
  return pod(role, name, run_.candidate.name, json::Array(1, container("dial", arguments)));
}

json::Value ProbeObjects::echoIngress(const std::vector<Ip>& sources) const {
  json::Array from(1, diallers());
  for (const Ip& source : sources) from.push_back(kube::ipBlock(rangeOfOne(source)));
  return named(kIngressForm, nameFor("echo"),
               {{"pods", selectorOf({Role::Echo})},
                {"from", std::move(from)},
                {"ports", portList({run_.profile.workload.port, controlPort()})}});
}

json::Value ProbeObjects::gateIngress(const ObjectName& echo) const {
  return named(kIngressForm, nameFor("gate"),
               {{"pods", json::Object{{"matchLabels", json::Object{{kPodLabel, echo.name}}}}},
                {"from", json::Array()},
                {"ports", portList({run_.profile.workload.port})}});
}

json::Value ProbeObjects::serviceIngress(const ObjectName& name, const TargetName& target,
                                         const json::Value& isolating) const {
  Labels labels = run_.services.selectorOf(target.service.value());
  labels.merge(labelsAt(isolating, "/matchLabels"));
  json::Object pods{{"matchLabels", toJson(labels)},
                    {"matchExpressions", json::items(isolating, "/matchExpressions")}};
  return named(kIngressForm, name,
               {{"pods", std::move(pods)},
                {"from", json::Array(1, diallers())},
                {"ports", portList({run_.services.podPortOf(target)})}});
}

json::Value ProbeObjects::positiveEgress() const {
  return named(kEgressForm, nameFor("positive"),
               {{"pods", selectorOf({Role::Positive})}, {"rule", json::Object()}});
}

json::Value ProbeObjects::negativeEgress() const {
  json::Value rule =
      filledIn(R"({"to": [{"podSelector": "$echoes"}], "ports": [{"port": "$port"}]})",
               {{"echoes", selectorOf({Role::Echo})}, {"port", controlPort()}});
  return named(kEgressForm, nameFor("negative"),
               {{"pods", selectorOf({Role::Negative})}, {"rule", std::move(rule)}});
}

json::Value ProbeObjects::pod(Role role, const ObjectName& name, const std::string& node,
                              json::Array containers) const {
  return named(kPodForm, name,
               {{"labels", toJson(labelsOf(role, name))},
                {"owner", run_.candidate.name},
                {"uid", run_.candidate.uid},
                {"node", node},
                {"containers", std::move(containers)},
                {"lifetime", run_.profile.timeout / 1s}});
}

json::Value ProbeObjects::container(std::string_view name,
                                    const std::vector<std::string>& arguments) const {
  return filledIn(kContainerForm, {{"name", name},
                                   {"image", run_.profile.probes.image},
                                   {"requests", toJson(run_.profile.probes.requests)},
                                   {"limits", toJson(run_.profile.probes.limits)},
                                   {"arguments", json::arrayOf(arguments)}});
}

json::Value ProbeObjects::selectorOf(std::initializer_list<Role> roles) const {
  json::Array names;
  for (const Role role : roles) names.emplace_back(kRoleNames[std::to_underlying(role)]);
  return filledIn(
      R"({"matchLabels": "$run",
          "matchExpressions": [{"key": "$key", "operator": "In", "values": "$roles"}]})",
      {{"run", json::Object{{kRunLabel, run_.id}}}, {"key", kRoleLabel}, {"roles", names}});
}

// The negative pod too, or a target's own policy would hide the lack of the workload's.
json::Value ProbeObjects::diallers() const {
  return filledIn(
      R"({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "$namespace"}},
          "podSelector": "$pods"})",
      {{"namespace", run_.profile.workload.inNamespace},
       {"pods", selectorOf({Role::Positive, Role::Negative})}});
}

}  // namespace postern::approval
