#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "base/json.h"
#include "base/time.h"

// The parts of Kubernetes' objects that routing needs. A kubelet can write most of them, so what
// does not parse is left out, lists are cut short, and nothing here is trusted as it stands.
namespace postern::kube {

constexpr uint16_t kKubeletPort = 10250;
// The container runtime's port for exec and attach, to which some kubelets redirect.
constexpr uint16_t kStreamingPort = 10010;

// Of a Node or a pod. Null if it has none.
const json::Value& readyConditionOf(const json::Value& object);

struct Node {
  static Node from(const json::Value& object, std::string_view egressLabel);

  [[nodiscard]] bool isKubeletPort(uint16_t port) const {
    return port == kubeletPort || port == kStreamingPort;
  }
  [[nodiscard]] std::vector<Ip> addresses() const;

  std::string hostname;
  std::vector<Ip> internalAddresses;
  std::vector<Ip> externalAddresses;
  std::vector<Cidr> podRanges;
  uint16_t kubeletPort = kKubeletPort;
  bool carriesPodTraffic = false;  // It has the egress label.
  bool isControlPlane = false;
  bool isReady = false;
  bool isKubeletSilent = false;  // So Kubernetes does not know whether it is ready.
  WallTime readySince;           // Or since when it is not. Zero if it does not say.
  std::string whyNotReady;
  bool isQuarantined = false;  // It has the taint.
  std::string created;
  std::string heartbeat;  // Of its Ready condition.
  std::string uid;
  std::string apiCache;  // The mode in its label, if it has one.

  bool operator==(const Node&) const = default;
};

// A pod that is not running anywhere has no addresses and no ports.
struct Pod {
  static Pod from(const json::Value& object);

  std::string node;
  std::string created;
  std::vector<Ip> addresses;           // Its own; none on the host's network.
  std::vector<uint16_t> hostPorts;     // The TCP ports that it declares on the host's network.
  std::vector<uint16_t> sidecarPorts;  // Those of them that are its init containers'.
  // What it has or had, if it is being deleted. A k3s agent stops allowing these, whoever has them.
  std::vector<Ip> leavingAddresses;
  std::vector<uint16_t> leavingPorts;
  bool isLeaving = false;
  bool isOnHostNetwork = false;  // And so may listen on any port of its node's address.
  bool isMirror = false;         // Its kubelet made it, not the cluster.

  bool operator==(const Pod&) const = default;
};

// The ranges among an array of texts.
std::vector<Cidr> rangesAt(const json::Value& object, std::string_view pointer);

}  // namespace postern::kube
