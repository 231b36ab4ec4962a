#include "nodes/approval/profile.h"

#include <algorithm>

#include "base/text.h"
#include "kube/selectors.h"
#include "nodes/approval/section.h"

namespace postern::approval {
namespace {

constexpr size_t kLongestProbeName = 35;

Labels withText(Labels labels, std::string_view placeholder, const std::string& text) {
  for (auto& [key, value] : labels) {
    const auto parts = cut(value, placeholder);
    if (parts) value = fmt::format("{}{}{}", parts->first, text, parts->second);
  }
  return labels;
}

Result<> vetLabels(const Labels& labels) {
  for (const auto& [key, value] : labels) {
    if (kube::isLabelKey(key) && kube::isLabelValue(value)) continue;
    return fail(Fault::Invalid, "\"{}={}\" is not a label that Kubernetes takes",
                printable(key, 80), printable(value, 80));
  }
  return {};
}

// A label that a kubelet may set would let a node approve itself.
Result<> vetProtectedLabels(const Labels& labels) {
  TRY(vetLabels(labels));
  for (const auto& label : labels) {
    if (!kube::LabelsAndTaints{.labels = {label}}.vetAsKubelets()) continue;
    return fail(Fault::Invalid,
                "a node could give itself the label {}; use one under "
                "node-restriction.kubernetes.io/",
                label.first);
  }
  return {};
}

Result<uint16_t> parsePort(std::string_view text) {
  const auto port = parseNumber<uint16_t>(text);
  if (port && *port != 0) return *port;
  return fail(Fault::Invalid, "\"{}\" is not a port from 1 to 65535", printable(text, 80));
}

Result<ObjectName> parseObjectName(std::string_view text) {
  const auto parts = cut(text, "/");
  if (parts && isDnsName(parts->first) && isDnsName(parts->second))
    return ObjectName{std::string(parts->first), std::string(parts->second)};
  return fail(Fault::Invalid, "\"{}\" is not NAMESPACE/NAME", printable(text, 80));
}

Result<TargetName> parseTarget(const std::string& text) {
  TargetName target{text};
  if (const auto parts = cut(text, ":"); parts && text.contains('/')) {
    TRY_ASSIGN(target.service, parseObjectName(parts->first));
    TRY_ASSIGN(target.address.port, parsePort(parts->second));
    return target;
  }
  target.address = HostPort::parse(text).value_or(HostPort());
  if (target.address.ip() && target.address.port != 0) return target;
  return fail(Fault::Invalid, "\"{}\" is neither IP:PORT nor NAMESPACE/SERVICE:PORT",
              printable(text, 80));
}

Result<TargetName> parseNodePort(const std::string& text) {
  TargetName target{text};
  if (text.contains('/')) {
    TRY_ASSIGN(target.service, parseObjectName(text));
  } else {
    TRY_ASSIGN(target.address.port, parsePort(text));
  }
  return target;
}

Result<TargetName> parseAddress(const std::string& text) {
  if (Ip::parse(text) || Cidr::parse(text)) return TargetName{text};
  TRY_ASSIGN(ObjectName service, parseObjectName(text));
  return TargetName{text, std::move(service)};
}

Result<Duration> parseWait(const std::string& text) {
  TRY_ASSIGN(const Duration wait, parseDuration(text));
  if (wait >= 1s && wait <= 24h) return wait;
  return fail(Fault::Invalid, "it must be from 1s to 24h");
}

void readApproval(Section in, Profile& profile) {
  in.read("labels", profile.approval.labels);
  in.check("labels", vetProtectedLabels(profile.approvalLabelsOf("node")));
  if (profile.approval.labels.empty()) in.refuse("labels", "approval must set at least one");
  std::vector<std::string> taints;
  in.read("taints", taints);
  const auto labelsAndTaints = kube::LabelsAndTaints::parse({}, taints);
  profile.approval.taints = {{std::string(kube::kQuarantineTaint), "", "NoSchedule"}};
  if (!in.check("taints", labelsAndTaints)) return;
  for (const auto& taint : labelsAndTaints->taints) {
    if (taint.key != kube::kQuarantineTaint) profile.approval.taints.push_back(taint);
  }
}

void readController(Section in, Profile::Controller& controller) {
  in.read("labels", controller.labels);
  in.check("labels", vetProtectedLabels(controller.labels));
  in.read("exactlyOne", controller.exactlyOne);
}

void readEligibility(Section in, Profile::Eligibility& rules) {
  in.read("architecture", rules.architecture);
  in.read("version", rules.version);
  const std::string& version = rules.version;
  if (version != "any" && version != "supported" && version != "controller" &&
      !version.starts_with("v1.")) {
    in.refuse("version", "it must be supported, controller, any, or one such as v1.34.3");
  }
}

void readWorkload(Section in, Profile& profile) {
  Profile::Workload& workload = profile.workload;
  in.read("namespace", workload.inNamespace);
  if (!isDnsName(workload.inNamespace)) in.refuse("namespace", "it is not a namespace's name");
  in.read("labels", workload.labels);
  in.check("labels", vetLabels(profile.workloadLabelsOf(std::string(kLongestProbeName, 'p'))));
  in.read("port", workload.port, parsePort);
  in.read("isolated", workload.isolated);
}

void readPolicies(Section in, Profile::Policies& policies) {
  in.read("egress", policies.egress, parseObjectName);
  in.read("registry", policies.registry, parseObjectName);
  in.read("ingress", policies.ingress, parseObjectName);
  in.read("podGateways", policies.podGateways);
  if (policies.ingress && policies.registry &&
      policies.ingress->text() == policies.registry->text()) {
    in.refuse("ingress", "it must be another policy than the registry's");
  }
}

void readFirewall(Section in, Profile::Firewall& firewall) {
  in.readChoice("action", firewall.action, {"none", "require", "install"});
  in.readEach("podRanges", firewall.podRanges, Cidr::parse);
  for (const char* rule : {"closedToPods", "dnsServers"})
    in.readEach(rule, firewall.addresses[rule], parseAddress);
  for (const char* rule : {"peerUdpPorts", "peerTcpPorts", "controllerTcpPorts", "closedTcpPorts",
                           "trustedTcpPorts", "trustedUdpPorts"})
    in.readEach(rule, firewall.ports[rule], parseNodePort);
  const auto isGiven = [](const auto& rule) { return !rule.second.empty(); };
  const bool hasRules = !firewall.podRanges.empty() ||
                        std::ranges::any_of(firewall.ports, isGiven) ||
                        std::ranges::any_of(firewall.addresses, isGiven);
  if (firewall.action == "none" && hasRules) in.refuse("action", "rules need require or install");
  // A Node's own podCIDRs mean nothing to some network plugins.
  if (firewall.action != "none" && firewall.podRanges.empty())
    in.refuse("podRanges", "the firewall must be told the cluster's pod network");
}

void readHost(Section in, Profile::Host& host) {
  in.read("activeServices", host.activeServices);
  in.read("inactiveServices", host.inactiveServices);
  in.read("absentFiles", host.absentFiles);
  in.read("links", host.links);
  in.read("nodeRestriction", host.nodeRestriction);
  in.read("kubeconfig", host.kubeconfig);
  in.read("pull", host.pull);
  in.read("runtimeEndpoint", host.runtimeEndpoint);
  in.read("program", host.program);
  readFirewall(in.section("firewall"), host.firewall);
}

void readProbes(Section in, Profile::Probes& probes) {
  in.read("image", probes.image);
  in.read("betweenNodes", probes.betweenNodes);
  in.read("fromController", probes.fromController);
  in.readEach("open", probes.open, parseTarget);
  in.readEach("closed", probes.closed, parseTarget);
  in.readEach("closedNodePorts", probes.closedNodePorts, parseNodePort);
  in.read("gate", probes.gate, parseTarget);
  in.read("wait", probes.wait, parseWait);
  std::string unproved = "report";
  in.readChoice("unproved", unproved, {"report", "fail"});
  probes.failsUnproved = unproved == "fail";
  in.read("requests", probes.requests);
  in.read("limits", probes.limits);
}

Result<> checkConsistent(const Profile& profile) {
  const auto needs = [](const char* setting, const char* other) {
    return fail(Fault::Invalid, "{} needs {}", setting, other);
  };
  if (profile.controller.labels.empty()) {
    constexpr const char* kLabels = "controller.labels";
    if (profile.eligibility.architecture == "controller")
      return needs("eligibility.architecture: controller", kLabels);
    if (profile.eligibility.version == "controller")
      return needs("eligibility.version: controller", kLabels);
    if (profile.probes.fromController) return needs("probes.fromController", kLabels);
  }
  if (profile.policies.ingress && !profile.probes.fromController)
    return needs("policies.ingress", "probes.fromController");
  if (!profile.workload.isolated && !profile.probes.gate)
    return needs("workload.isolated: false", "probes.gate");
  return {};
}

}  // namespace

Result<Profile> Profile::from(const json::Value& document, const kube::KeyLines& lines) {
  Profile profile;
  Result<> outcome;
  {
    Section in(document, "", lines, outcome);
    in.read("timeout", profile.timeout, parseWait);
    readApproval(in.section("approval"), profile);
    readController(in.section("controller"), profile.controller);
    readEligibility(in.section("eligibility"), profile.eligibility);
    readWorkload(in.section("workload"), profile);
    readPolicies(in.section("policies"), profile.policies);
    readHost(in.section("host"), profile.host);
    readProbes(in.section("probes"), profile.probes);
  }
  TRY(outcome);
  TRY(checkConsistent(profile));
  return profile;
}

bool Profile::describesWorkloads() const {
  return !workload.labels.empty() || !probes.closed.empty() || !probes.closedNodePorts.empty() ||
         probes.gate;
}

Labels Profile::approvalLabelsOf(const std::string& node) const {
  return withText(approval.labels, "{node}", node);
}

Labels Profile::workloadLabelsOf(const std::string& pod) const {
  return withText(workload.labels, "{probe}", pod);
}

}  // namespace postern::approval
