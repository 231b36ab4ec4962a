#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "base/metrics.h"
#include "net/pki/key.h"
#include "podnet/messages.h"
#include "podnet/outlet.h"
#include "routing/change_log.h"
#include "routing/directory.h"

// podnet/server/ passes packets from one node's tunnel to another's. The Hub says whose an address
// is and how that node is reached, and each worker's Forwarder remembers those answers, so a packet
// takes no lock but its queue's.
namespace postern::podnet {

constexpr metrics::Metric kDroppedPackets{"postern_pod_packets_dropped_total",
                                          "Packets that were not forwarded."};

// What a server's workers share of the pod network. Made on the control loop, and used on any.
class Hub {
 public:
  // Who has an address. With neither an outlet nor a server, that node is away.
  struct Owner {
    std::string node;                // Empty if it is nobody who may use the network.
    std::shared_ptr<Outlet> outlet;  // If this server holds its tunnel.
    std::string server;              // If another does.
  };

  explicit Hub(routing::SharedDirectory& directory);

  // Nodes' LAN secret is derived from it, so it must be a key that all servers have.
  void useKey(const pki::Key& key);

  // Until the server has listed the Nodes, no address has an owner, and no assignment is true.
  [[nodiscard]] bool knowsNodes() const { return knowsNodes_; }
  [[nodiscard]] Owner ownerOf(const Ip& address) const;
  [[nodiscard]] Assignment assignmentOf(const std::string& node,
                                        const std::vector<Neighbour>& neighbours = {}) const;
  // It changes whenever an answer of ownerOf() may have.
  [[nodiscard]] uint64_t ownersVersion() const { return ownersVersion_; }
  // The nodes whose assignments, and whose neighbours', may have changed since that version, which
  // it brings up to date. Nothing if any may have.
  [[nodiscard]] std::optional<std::set<std::string>> takeChanges(uint64_t& version) const;
  // Empty if that server is not known.
  [[nodiscard]] kube::Api::Sender senderTo(const std::string& server) const;

  // A tunnel is attached while its packet stream is open.
  void attach(const tunnel::Tunnel& tunnel, std::shared_ptr<Outlet> outlet);
  void detach(const tunnel::Tunnel& tunnel);
  void noteStatus(const tunnel::Tunnel& tunnel, NodeStatus status);
  // Nothing unless it is attached.
  [[nodiscard]] std::optional<NodeStatus> statusOf(const tunnel::Tunnel& tunnel) const;

  QueueTotals& queues() { return queues_; }
  void report(metrics::Report& report) const;

 private:
  struct Attachment {
    std::shared_ptr<Outlet> outlet;
    NodeStatus status;
  };

  routing::SharedDirectory& directory_;
  std::atomic<bool> knowsNodes_ = false;
  std::atomic<uint64_t> ownersVersion_ = 0;
  QueueTotals queues_;

  mutable std::mutex mutex_;
  std::map<const tunnel::Tunnel*, Attachment> attachments_;
  size_t lanLinks_ = 0;  // Of all attachments.
  std::string lanSecret_;
  routing::ChangeLog assignments_;
};

}  // namespace postern::podnet
