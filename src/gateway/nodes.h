#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/address.h"
#include "net/stream.h"

namespace postern::gateway {

// All that the gateway asks about a cluster's nodes. It need not know how they are reached. Any
// loop may ask.
class Nodes {
 public:
  // A host at which the API server may dial a node.
  struct Host {
    std::string host;
    std::string otherNode;  // Where a dial to it arrives, if that is not the node.
  };
  struct KubeletConnection {
    std::unique_ptr<Stream> stream;
    // Whether the way there has already proved that this is the node.
    bool isAuthenticated = false;
    std::string hostname;  // As the Node reports it. May be empty.
  };

  virtual ~Nodes() = default;

  // Until this passes, nobody knows which nodes are revoked.
  [[nodiscard]] virtual Result<> checkLoaded() const = 0;
  // The node on this machine, or an empty name.
  [[nodiscard]] virtual const std::string& localNode() const = 0;
  // By "namespace/name". Empty if it is not known.
  [[nodiscard]] virtual std::string nodeOfPod(const std::string& key) const = 0;
  // Nothing if there is no such Node.
  [[nodiscard]] virtual std::optional<uint16_t> kubeletPort(const std::string& node) const = 0;
  // The port is the kubelet's by default.
  [[nodiscard]] virtual std::vector<Host> hostsOf(const std::string& node,
                                                  std::optional<uint16_t> port) const = 0;
  // Fails, with the cause, while a dial there would: it takes the node's agent, which is away.
  [[nodiscard]] virtual Result<> checkKubeletPresent(const std::string& node,
                                                     std::optional<uint16_t> port) const = 0;
  // What a dial to that host's port 0 is told.
  [[nodiscard]] virtual std::string refusalOfPortZero(const std::string& host) const = 0;

  // For a target that the API server has dialled: the node whose kubelet it is, or an empty name if
  // it is an unknown node's. Nothing if it is no kubelet.
  virtual std::optional<std::string> identifyDial(const HostPort& target) = 0;
  // The host is the node's name.
  virtual Task<Result<KubeletConnection>> dialKubelet(HostPort kubelet) = 0;
};

}  // namespace postern::gateway
