#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/address.h"
#include "base/json.h"
#include "base/time.h"
#include "kube/kinds.h"
#include "kube/labels.h"
#include "kube/labels_and_taints.h"
#include "kube/yaml_keys.h"

namespace postern::approval {

using kube::Labels, kube::ObjectName;

// IP:PORT, or NAMESPACE/SERVICE:PORT. Where the address is implied: PORT, or NAMESPACE/SERVICE for
// that Service's node ports.
struct TargetName {
  std::string text;
  std::optional<ObjectName> service;
  HostPort address;  // With a Service, only its port counts.
};

// All that is particular to one cluster's approvals. docs/reference/approval.md describes each key.
struct Profile {
  static Result<Profile> from(const json::Value& document, const kube::KeyLines& lines = {});

  // With the node's name in place of {node}.
  [[nodiscard]] Labels approvalLabelsOf(const std::string& node) const;
  // With the pod's name in place of {probe}.
  [[nodiscard]] Labels workloadLabelsOf(const std::string& pod) const;

  // Whether it says what a workload must not reach, so that the user's own policies are on trial.
  [[nodiscard]] bool describesWorkloads() const;

  Duration timeout = 15min;

  struct Approval {
    Labels labels{{"postern.node-restriction.kubernetes.io/approved", "true"}};
    std::vector<kube::LabelsAndTaints::Taint> taints;  // Postern's own is the first.
  } approval;

  struct Controller {
    Labels labels;
    bool exactlyOne = true;
  } controller;

  struct Eligibility {
    std::string architecture = "any";
    std::string version = "supported";
  } eligibility;

  struct Workload {
    std::string inNamespace = "default";
    Labels labels;
    uint16_t port = 7000;
    bool isolated = true;
  } workload;

  struct Policies {
    std::optional<ObjectName> egress;
    std::optional<ObjectName> registry;
    std::optional<ObjectName> ingress;
    bool podGateways = false;
  } policies;

  struct Firewall {
    std::string action = "none";
    std::vector<Cidr> podRanges;
    // By the rule's name. An address's text is an IP or a range, unless it names a Service.
    std::map<std::string, std::vector<TargetName>> addresses;
    std::map<std::string, std::vector<TargetName>> ports;
  };

  struct Host {
    std::vector<std::string> activeServices;
    std::vector<std::string> inactiveServices;
    std::vector<std::string> absentFiles{"/etc/kubernetes/admin.conf",
                                         "/etc/kubernetes/super-admin.conf",
                                         "/etc/rancher/k3s/k3s.yaml"};
    std::map<std::string, std::string> links;
    bool nodeRestriction = true;
    std::string kubeconfig;
    bool pull = false;
    std::string runtimeEndpoint;
    std::string program = "postern";
    Firewall firewall;
  } host;

  struct Probes {
    std::string image;
    bool betweenNodes = false;
    bool fromController = false;
    std::vector<TargetName> open;
    std::vector<TargetName> closed;
    std::vector<TargetName> closedNodePorts;
    std::optional<TargetName> gate;
    Duration wait = 2min;
    bool failsUnproved = false;
    std::map<std::string, std::string> requests{{"cpu", "10m"}, {"memory", "16Mi"}};
    std::map<std::string, std::string> limits{{"cpu", "200m"}, {"memory", "256Mi"}};
  } probes;
};

}  // namespace postern::approval
