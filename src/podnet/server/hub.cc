#include "podnet/server/hub.h"

#include <utility>

#include "base/crypto.h"
#include "base/encoding.h"

namespace postern::podnet {

Hub::Hub(routing::SharedDirectory& directory) : directory_(directory) {
  const auto writing = directory.write();
  for (routing::TunnelRegistry* registry : {&writing->agents, &writing->relayed.agents}) {
    registry->onChange = [this, before = registry->onChange](const std::string& node) {
      before(node);
      ++ownersVersion_;
    };
  }
  writing->table.onPodNetworkChange = [this, &table = writing->table](const std::string& node) {
    knowsNodes_ = table.isSettled();
    ++ownersVersion_;
    const std::scoped_lock lock(mutex_);
    if (node.empty()) {
      assignments_.noteAll();
    } else {
      assignments_.note(node);
    }
  };
}

void Hub::useKey(const pki::Key& key) {
  const std::scoped_lock lock(mutex_);
  lanSecret_ = toHex(hmacBytes("SHA256", key.privatePem(), "postern LAN secret"));
  assignments_.noteAll();
}

std::optional<std::set<std::string>> Hub::takeChanges(uint64_t& version) const {
  const std::scoped_lock lock(mutex_);
  return assignments_.since(std::exchange(version, assignments_.version()));
}

Hub::Owner Hub::ownerOf(const Ip& address) const {
  const auto directory = directory_.read();
  Owner owner{directory->table.podNetworkOwnerOf(address)};
  if (owner.node.empty()) return owner;
  const auto tunnel = directory->agentOf(owner.node).value_or(nullptr);
  if (tunnel && tunnel->holder) owner.server = tunnel->holder->server;
  const std::scoped_lock lock(mutex_);
  if (const auto found = attachments_.find(tunnel.get()); found != attachments_.end())
    owner.outlet = found->second.outlet;
  return owner;
}

Assignment Hub::assignmentOf(const std::string& node,
                             const std::vector<Neighbour>& neighbours) const {
  const auto directory = directory_.read();
  const routing::RoutingTable& table = directory->table;
  const auto own = table.podNetworkRangesOf(node);
  if (!own) {
    return {.clusterRanges = table.policy().podRanges,
            .refusal = own.error().message,
            .localRanges = table.podRangesOf(node).value_or(std::vector<Cidr>())};
  }
  Assignment assignment{table.policy().podRanges, *own};
  for (const Neighbour& neighbour : neighbours) {
    const store::SharedRecord record = table.recordOf(neighbour.node);
    const bool isAnother = neighbour.node != node && record && record->listsKey(neighbour.key);
    const auto ranges = table.podNetworkRangesOf(neighbour.node);
    assignment.neighbours.push_back(
        {neighbour, isAnother && ranges ? *ranges : std::vector<Cidr>()});
  }
  const std::scoped_lock lock(mutex_);
  assignment.lanSecret = lanSecret_;
  return assignment;
}

kube::Api::Sender Hub::senderTo(const std::string& server) const {
  const auto directory = directory_.read();
  const auto found = directory->relayed.servers.find(server);
  return found != directory->relayed.servers.end() ? found->second : nullptr;
}

void Hub::attach(const tunnel::Tunnel& tunnel, std::shared_ptr<Outlet> outlet) {
  const std::scoped_lock lock(mutex_);
  lanLinks_ -= attachments_[&tunnel].status.links;
  attachments_[&tunnel] = {std::move(outlet), {"its agent has not yet set the network up"}};
  ++ownersVersion_;
}

void Hub::detach(const tunnel::Tunnel& tunnel) {
  const std::scoped_lock lock(mutex_);
  if (const auto gone = attachments_.extract(&tunnel)) lanLinks_ -= gone.mapped().status.links;
  ++ownersVersion_;
}

void Hub::noteStatus(const tunnel::Tunnel& tunnel, NodeStatus status) {
  const std::scoped_lock lock(mutex_);
  NodeStatus& known = attachments_.at(&tunnel).status;
  lanLinks_ = lanLinks_ - known.links + status.links;
  known = std::move(status);
}

std::optional<NodeStatus> Hub::statusOf(const tunnel::Tunnel& tunnel) const {
  const std::scoped_lock lock(mutex_);
  const auto found = attachments_.find(&tunnel);
  return found != attachments_.end() ? std::optional(found->second.status) : std::nullopt;
}

void Hub::report(metrics::Report& report) const {
  report.counter(kDroppedPackets, {{"reason", "queue"}}, queues_.dropped.load());
  report.gauge({"postern_pod_queue_bytes", "Memory held by packets that wait."}, {},
               queues_.memory.load());
  const std::scoped_lock lock(mutex_);
  report.gauge({"postern_pod_lan_links", "Links on LANs, as the node at each end reports them."},
               {}, lanLinks_);
}

}  // namespace postern::podnet
