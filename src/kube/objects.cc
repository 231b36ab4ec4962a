#include "kube/objects.h"

#include <algorithm>

#include "base/text.h"
#include "kube/labels_and_taints.h"

namespace postern::kube {
namespace {

constexpr size_t kMostAddresses = 16;
constexpr size_t kMostHostPorts = 256;

void addAddress(std::vector<Ip>& addresses, std::string_view text) {
  const auto address = Ip::parse(text);
  if (address && addresses.size() < kMostAddresses) addresses.push_back(*address);
}

bool isPort(int64_t number) { return number > 0 && number <= 65535; }

std::vector<uint16_t> tcpPortsOf(const json::Array& containers) {
  std::vector<uint16_t> ports;
  for (const json::Value& container : containers) {
    for (const json::Value& port : json::items(container, "/ports")) {
      const int64_t number = json::number(port, "/containerPort");
      if (isPort(number) && json::text(port, "/protocol") == "TCP" &&
          ports.size() < kMostHostPorts) {
        ports.push_back(static_cast<uint16_t>(number));
      }
    }
  }
  return ports;
}

}  // namespace

const json::Value& readyConditionOf(const json::Value& object) {
  static const json::Value kNone;
  const json::Array& all = json::items(object, "/status/conditions");
  const auto* found = std::ranges::find_if(
      all, [](const json::Value& one) { return json::text(one, "/type") == "Ready"; });
  return found != all.end() ? *found : kNone;
}

Node Node::from(const json::Value& object, std::string_view egressLabel) {
  Node node{.podRanges = rangesAt(object, "/spec/podCIDRs")};
  for (const json::Value& entry : json::items(object, "/status/addresses")) {
    const std::string type = json::text(entry, "/type");
    const std::string address = lowerCase(json::text(entry, "/address"));
    if (type == "InternalIP") addAddress(node.internalAddresses, address);
    if (type == "ExternalIP") addAddress(node.externalAddresses, address);
    if (type == "Hostname" && node.hostname.empty() && address.size() <= 253) {
      node.hostname = address;
    }
  }
  node.apiCache = json::text(object, "/metadata/labels/postern~1api-cache").substr(0, 16);
  const int64_t port = json::number(object, "/status/daemonEndpoints/kubeletEndpoint/Port");
  if (isPort(port)) node.kubeletPort = static_cast<uint16_t>(port);
  const auto* labels = json::at(object, "/metadata/labels").if_object();
  node.carriesPodTraffic = labels != nullptr && labels->contains(egressLabel);
  node.isControlPlane =
      labels != nullptr && labels->contains("node-role.kubernetes.io/control-plane");
  const json::Value& ready = readyConditionOf(object);
  node.isReady = json::text(ready, "/status") == "True";
  node.isKubeletSilent = json::text(ready, "/status") == "Unknown";
  node.heartbeat = json::text(ready, "/lastHeartbeatTime");
  node.readySince = parseTime(json::text(ready, "/lastTransitionTime")).value_or(WallTime());
  if (!node.isReady) node.whyNotReady = json::text(ready, "/message").substr(0, 300);
  for (const json::Value& taint : json::items(object, "/spec/taints")) {
    node.isQuarantined |= json::text(taint, "/key") == kQuarantineTaint &&
                          json::text(taint, "/effect") == "NoSchedule";
  }
  node.created = json::text(object, "/metadata/creationTimestamp");
  node.uid = json::text(object, "/metadata/uid");
  return node;
}

std::vector<Ip> Node::addresses() const {
  std::vector<Ip> all = internalAddresses;
  all.insert(all.end(), externalAddresses.begin(), externalAddresses.end());
  return all;
}

Pod Pod::from(const json::Value& object) {
  Pod pod{.node = json::text(object, "/spec/nodeName"),
          .created = json::text(object, "/metadata/creationTimestamp"),
          .isLeaving = !json::at(object, "/metadata/deletionTimestamp").is_null()};
  if (pod.node.empty()) return pod;
  pod.isMirror = !json::at(object, "/metadata/annotations/kubernetes.io~1config.mirror").is_null();
  pod.isOnHostNetwork = json::flag(object, "/spec/hostNetwork");
  if (pod.isOnHostNetwork) {
    pod.hostPorts = tcpPortsOf(json::items(object, "/spec/containers"));
    pod.sidecarPorts = tcpPortsOf(json::items(object, "/spec/initContainers"));
    pod.hostPorts.insert(pod.hostPorts.end(), pod.sidecarPorts.begin(), pod.sidecarPorts.end());
  } else {
    for (const json::Value& entry : json::items(object, "/status/podIPs")) {
      addAddress(pod.addresses, json::text(entry, "/ip"));
    }
  }
  if (pod.isLeaving) {
    pod.leavingAddresses = pod.addresses;
    pod.leavingPorts = pod.hostPorts;
  }
  if (const auto phase = json::text(object, "/status/phase");
      phase == "Succeeded" || phase == "Failed") {
    pod.addresses.clear();
    pod.hostPorts.clear();
    pod.isOnHostNetwork = false;
  }
  return pod;
}

std::vector<Cidr> rangesAt(const json::Value& object, std::string_view pointer) {
  std::vector<Cidr> ranges;
  for (const std::string& text : json::texts(object, pointer)) {
    if (const auto range = Cidr::parse(text)) ranges.push_back(*range);
  }
  return ranges;
}

}  // namespace postern::kube
