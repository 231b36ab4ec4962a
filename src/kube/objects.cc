#include "kube/objects.h"

#include "base/text.h"

namespace postern::kube {
namespace {

constexpr size_t kMostAddresses = 16;
constexpr size_t kMostHostPorts = 256;

void addAddress(std::vector<Ip>& addresses, std::string_view text) {
  const auto address = Ip::parse(text);
  if (address && addresses.size() < kMostAddresses) addresses.push_back(*address);
}

bool isPort(int64_t number) { return number > 0 && number <= 65535; }

}  // namespace

Node Node::from(const json::Value& object, std::string_view egressLabel) {
  Node node{.podRanges = rangesAt(object, "/spec/podCIDRs")};
  for (const json::Value& entry : json::items(object, "/status/addresses")) {
    const std::string type = json::text(entry, "/type");
    const std::string address = lowerCase(json::text(entry, "/address"));
    if (type == "InternalIP") addAddress(node.internalAddresses, address);
    if (type == "ExternalIP") addAddress(node.externalAddresses, address);
    if (type == "Hostname" && node.hostname.empty() && address.size() <= 253)
      node.hostname = address;
  }
  const int64_t port = json::number(object, "/status/daemonEndpoints/kubeletEndpoint/Port");
  if (isPort(port)) node.kubeletPort = static_cast<uint16_t>(port);
  const auto* labels = json::at(object, "/metadata/labels").if_object();
  node.carriesPodTraffic = labels != nullptr && labels->contains(egressLabel);
  node.isControlPlane =
      labels != nullptr && labels->contains("node-role.kubernetes.io/control-plane");
  node.created = json::text(object, "/metadata/creationTimestamp");
  return node;
}

std::vector<Ip> Node::addresses() const {
  std::vector<Ip> all = internalAddresses;
  all.insert(all.end(), externalAddresses.begin(), externalAddresses.end());
  return all;
}

Pod Pod::from(const json::Value& object) {
  Pod pod{.node = json::text(object, "/spec/nodeName"),
          .created = json::text(object, "/metadata/creationTimestamp")};
  const std::string phase = json::text(object, "/status/phase");
  if (pod.node.empty() || phase == "Succeeded" || phase == "Failed") return pod;

  if (!json::flag(object, "/spec/hostNetwork")) {
    for (const json::Value& entry : json::items(object, "/status/podIPs")) {
      addAddress(pod.addresses, json::text(entry, "/ip"));
    }
    return pod;
  }
  for (const char* containers : {"/spec/containers", "/spec/initContainers"}) {
    for (const json::Value& container : json::items(object, containers)) {
      for (const json::Value& port : json::items(container, "/ports")) {
        const int64_t number = json::number(port, "/containerPort");
        if (isPort(number) && json::text(port, "/protocol") == "TCP" &&
            pod.hostPorts.size() < kMostHostPorts) {
          pod.hostPorts.push_back(static_cast<uint16_t>(number));
        }
      }
    }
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
