#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fleet/diagnosis.h"
#include "server/admin/routes.h"

// What the server knows of a node, gathered once for lists, metrics and the status page. All of it
// runs on the control loop.
namespace postern::admin {

// So many take a millisecond or two to describe.
constexpr size_t kNodesInTurn = 128;

using Machines = approval::WaitingRoom::Machines;
using MachinesByNode = std::map<std::string, Machines>;

struct NodeView {
  // Whether it is anything but a name.
  [[nodiscard]] bool isKnown() const { return record || hasNode || isOverSsh || !waiting.empty(); }
  [[nodiscard]] std::string_view state() const;

  std::string name;
  store::SharedRecord record;  // Null if it has none, or a vacant one.
  bool hasNode = false;
  bool isOverSsh = false;
  kube::Node object;
  Machines waiting;
  routing::Presence presence;
  routing::Resumer::Tally tally;
  std::string_view via;  // Empty if that is for its tunnel to say.
  // Its agent's, or else the one that reaches its kubelet.
  Result<std::shared_ptr<tunnel::Tunnel>> tunnel;
  tunnel::Dialer::Health health;  // Empty if another server holds the tunnel, and does not tell.
  fleet::History history;
  fleet::Diagnosis diagnosis;
};

// For one name, or with none for all. While the API server is away, only those at this server.
Task<MachinesByNode> findWaiting(AdminContext context, std::string name);

// The next names in order, of nodes and of waiting machines. An empty name starts at the first.
std::vector<std::string> namesAfter(AdminContext context, const MachinesByNode& waiting,
                                    const std::string& name, size_t count);

// Even of names that nothing is known of. `waiting` must outlive the task.
Task<std::vector<NodeView>> viewNodes(AdminContext context, const MachinesByNode& waiting,
                                      std::vector<std::string> names);

}  // namespace postern::admin
