#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "kube/objects.h"
#include "routing/claim_order.h"
#include "routing/claims.h"
#include "routing/policy.h"
#include "store/records.h"
#include "tunnel/dialer.h"

namespace postern::routing {

struct Route {
  enum class Action : uint8_t { Tunnel, Direct, Refuse };

  Action action;
  std::string node;  // Whose tunnel, or whose address.
  HostPort address;  // What the agent or the server dials.
  std::string reason;
  // It is neither the server's nor an authenticated node's, so any tunnel may carry it.
  bool isUnowned = false;
  bool isInClusterNetwork = false;  // A pod's address, or a Service's.
  bool isUndeclaredPort = false;    // Only a host-network pod that does not declare it may have it.
};

// Decides where a CONNECT goes, and what a node may claim. Does no I/O.
class RoutingTable {
 public:
  explicit RoutingTable(Policy policy) : policy_(std::move(policy)) {}

  // Each takes nothing for what is gone.
  void setRecord(const std::string& name, store::SharedRecord record);
  void setNode(const std::string& name, std::optional<kube::Node> node);
  void setPod(const std::string& key, std::optional<kube::Pod> pod);
  void setServiceRanges(const std::string& name, std::vector<Cidr> ranges);
  void setOverSsh(const std::string& name, bool overSsh);
  // Likewise, by another server's connection.
  void setOverPeersSsh(const std::string& name, bool overSsh);
  // The names and addresses in the other servers' certificates, which no node may claim.
  void setOtherServers(std::set<std::string> hosts) { otherServers_ = std::move(hosts); }
  // A k3s agent asks for its serving certificate each time that it starts.
  void noteAgentStart(const std::string& name);

  // A list does not tell who claimed something first. Call this after the first lists, with what a
  // server saw before. Where that does not say, the older Node or pod comes first.
  void settle(const ClaimOrder& known = {});
  [[nodiscard]] bool isSettled() const { return isSettled_; }
  // What settle() needs to give another table this one's routes.
  [[nodiscard]] ClaimOrder claimOrder() const;
  // For the administrator: what the node reports, but is not reached by.
  [[nodiscard]] std::vector<std::string> warningsAbout(const std::string& name) const;

  [[nodiscard]] Route route(const HostPort& target) const;

  // The node whose kubelet the target is, or an empty name if it is an unknown node's. Nothing if
  // it is no kubelet.
  [[nodiscard]] std::optional<std::string> kubeletAt(const HostPort& target) const;
  // A host at which the API server may dial a node.
  struct NodeHost {
    std::string host;
    std::string otherNode;  // Where a dial to it arrives, if that is not the node.
  };
  using NodeHosts = std::vector<NodeHost>;
  // Its host name, its first internal address and its first external one, if it has them. The port
  // is the kubelet's by default.
  [[nodiscard]] NodeHosts hostsOf(const std::string& name, std::optional<uint16_t> port = {}) const;
  // A node that reports the target's address too, and whose dials there arrive at another node.
  [[nodiscard]] std::optional<std::string> laterNodeAt(const HostPort& target) const;
  // By "namespace/name". Empty unless the pod is scheduled, and the egress mode follows pods.
  [[nodiscard]] std::string nodeOfPod(const std::string& key) const;

  // Nothing if there is no such Node.
  [[nodiscard]] std::optional<uint16_t> kubeletPort(const std::string& node) const;
  // With Kubernetes' defaults if there is no such Node.
  [[nodiscard]] kube::Node nodeOf(const std::string& name) const {
    return hasNode(name) ? *member(name).node : kube::Node();
  }
  [[nodiscard]] bool hasNode(const std::string& name) const { return member(name).node != nullptr; }
  [[nodiscard]] bool isOverSsh(const std::string& name) const { return member(name).isOverSsh(); }
  [[nodiscard]] store::SharedRecord recordOf(const std::string& name) const {
    return member(name).record;
  }
  [[nodiscard]] bool isRevoked(const std::string& name) const { return member(name).isRevoked(); }
  [[nodiscard]] size_t quarantinedCount() const { return quarantined_; }
  // Of all that have a record or a Node, or are reached by SSH.
  [[nodiscard]] std::vector<std::string> nodeNames() const;
  // As keysAfter().
  [[nodiscard]] std::vector<std::string> nextNodeNames(const std::string& name, size_t count) const;
  // Up to `count` of the others, in order from that name, and round to the first.
  [[nodiscard]] std::vector<std::string> nodeNamesAfter(const std::string& name,
                                                        size_t count) const;

  // When the server saw what an agent must have seen too, if the agent need have seen anything.
  using SeenAt = std::optional<Clock::time_point>;
  // Refuses a route through a node's tunnel that a k3s agent might not allow.
  [[nodiscard]] Result<SeenAt> vetStockDial(const Route& route) const;

  [[nodiscard]] Result<> vetNewName(const std::string& name) const;
  // The part of that which keeps a name from taking another node's host name or address.
  [[nodiscard]] Result<> vetNameAgainstNodes(const std::string& name) const;
  [[nodiscard]] Result<> vetAddress(const std::string& node, const Ip& address) const;
  // Removes those that vetAddress() refuses only because another node has them, and says why.
  std::vector<Error> dropAddressesOfOthers(const std::string& node,
                                           std::vector<Ip>& addresses) const;

  // The error says why the node may send and receive no packets.
  [[nodiscard]] Result<std::vector<Cidr>> podNetworkRangesOf(const std::string& name) const;
  // The same, but that quarantine is no obstacle.
  [[nodiscard]] Result<std::vector<Cidr>> podRangesOf(const std::string& name) const;
  // Empty unless the address is in such a range.
  [[nodiscard]] std::string podNetworkOwnerOf(const Ip& address) const;
  // Called when those answers, or the record, may have changed for a node, or with no name for any.
  // The change may be half made.
  std::function<void(const std::string& name)> onPodNetworkChange = [](const std::string&) {};
  // Likewise, when a node's record changes, or its Node or SSH comes or goes.
  std::function<void(const std::string& name)> onNodeChange = [](const std::string&) {};

  [[nodiscard]] const Policy& policy() const { return policy_; }
  // How many entries it holds, of all kinds.
  [[nodiscard]] size_t size() const;

 private:
  struct Member {
    [[nodiscard]] bool hasAgent() const;
    [[nodiscard]] bool isOverSsh() const { return overSsh || overPeersSsh; }
    [[nodiscard]] bool hasTunnel() const { return hasAgent() || isOverSsh(); }
    [[nodiscard]] bool isRevoked() const;
    [[nodiscard]] bool isQuarantined() const { return hasAgent() && record->isQuarantined; }
    [[nodiscard]] bool isAlikeInPodNetwork(const Member& other) const;

    store::SharedRecord record;
    std::shared_ptr<const kube::Node> node;
    bool overSsh = false;
    bool overPeersSsh = false;
    Clock::time_point kubeletPortSeen;
    bool awaitsHeartbeat = false;  // Its kubelet has not reported since its agent started.
  };
  struct PodEntry {
    kube::Pod pod;
    Clock::time_point seen;  // As it now is.
    // Since its last event, a pod that was being deleted has had its address or port.
    bool isShadowed = false;
    std::vector<Ip> strayAddresses;  // Those outside the pod network, which `pod` lacks.
  };
  // A node's claim to an address of its own has no pod.
  struct Holder {
    [[nodiscard]] const std::string& name() const { return pod.empty() ? node : pod; }

    std::string node;
    std::string pod;
    bool operator==(const Holder&) const = default;
  };

  // A kubelet chooses the range of a Node that it creates. No honest one is wider than this.
  static int widestRange(const Ip& within) { return within.isV4() ? 16 : 48; }

  void replaceMember(const std::string& name, Member after);
  void noteChangedClaims(const std::string& name, const Member& before, const Member& after);
  void notePodNetworkChange(const std::string& name, const Member& before, const Member& after);
  void shadowSuccessorsOf(const std::string& key, const kube::Pod& leaving);
  [[nodiscard]] const Member& member(const std::string& name) const;
  [[nodiscard]] std::vector<Ip> claimedAddresses(const Member& member) const;
  [[nodiscard]] static std::vector<Cidr> claimedRanges(const Member& member);
  [[nodiscard]] bool isBelieved(const Holder& holder, const Ip& address) const;
  [[nodiscard]] bool isServiceAddress(const Ip& address) const;
  [[nodiscard]] bool mayBePod(const Ip& address) const;
  [[nodiscard]] const std::string* rangeOwner(const Ip& address) const;
  [[nodiscard]] bool isRangeInUse(const Cidr& range, const std::string& claimant) const;
  [[nodiscard]] bool hasPodRange(const std::string& node) const;
  [[nodiscard]] Result<> vetPodRange(const std::string& name, const Cidr& range) const;
  [[nodiscard]] Result<> vetAgainstCluster(const std::string& node, const Ip& address) const;
  [[nodiscard]] Result<> vetAgainstNodes(const std::string& node, const Ip& address) const;
  [[nodiscard]] bool isGranted(const std::string& node, const Ip& address) const;

  [[nodiscard]] bool takesDialFrom(const std::string& name, const Route& route) const;
  [[nodiscard]] std::vector<Holder> holdersOf(const Ip& address) const;
  [[nodiscard]] const Holder& choosePod(const Ip& address, const std::vector<Holder>& line) const;
  [[nodiscard]] std::vector<std::string> nodesBehind(const Ip& address, uint16_t port) const;
  [[nodiscard]] std::optional<Route> routeHostNetwork(const std::string& node,
                                                      const HostPort& target) const;
  [[nodiscard]] std::optional<Route> routeAddressAsName(const Ip& address,
                                                        const HostPort& target) const;
  [[nodiscard]] Route routeName(const HostPort& target) const;
  [[nodiscard]] Route routeToNode(const std::string& name, uint16_t port) const;
  [[nodiscard]] Route routeAddress(const Ip& address, const HostPort& target) const;
  [[nodiscard]] Route routeNodeAddress(const Ip& address, const HostPort& target) const;
  [[nodiscard]] Route routeOtherAddress(const Ip& address, const HostPort& target) const;
  [[nodiscard]] Route routeThrough(const std::string& node, const HostPort& target,
                                   const std::string& what) const;
  [[nodiscard]] Route direct(std::string node, HostPort address, std::string reason) const;
  [[nodiscard]] Route unowned(std::string node, HostPort address, std::string reason) const;

  Policy policy_;
  std::set<std::string> otherServers_;
  std::map<std::string, Member> members_;
  std::map<std::string, PodEntry> pods_;
  std::map<std::string, std::vector<Cidr>> serviceRanges_;
  size_t quarantined_ = 0;

  Claims<Ip, Holder> addresses_;
  Claims<Ip, std::string> recordedAddresses_;
  Claims<Ip, std::string> controlPlaneAddresses_;
  Claims<Cidr, std::string> podRanges_;
  Claims<std::string, std::string> hostnames_;
  Claims<std::pair<std::string, uint16_t>, std::string> hostPorts_;
  Claims<std::string, std::string> hostNetworkPods_;  // By node.
  Claims<Ip, Holder> strayAddresses_;
  Claims<std::string, std::string> strayPods_;  // By node.
  std::set<std::string> lateRanges_;            // As in ClaimOrder.
  bool isSettled_ = false;
  std::set<std::string> changedHostnames_;
};

}  // namespace postern::routing
