#include "server/admin/node_view.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/keys_after.h"
#include "base/log.h"

namespace postern::admin {
namespace {

// All but what only its tunnel's loop knows.
NodeView viewFromDirectory(AdminContext context, const std::string& name) {
  const routing::Directory& directory = context.dispatcher.directory();
  NodeView node{.name = name,
                .record = join::unlessVacant(context.records.find(name)),
                .hasNode = directory.table.hasNode(name),
                .isOverSsh = directory.table.isOverSsh(name),
                .object = directory.table.nodeOf(name),
                .tally = context.dispatcher.resumer().tallyOf(name),
                .tunnel = directory.agentOf(name)};
  if (!node.tunnel) node.presence = context.dispatcher.presenceOf(name);

  // How its kubelet would be reached, unless its agent is here to say so.
  const routing::Plan plan = directory.plan({name, node.object.kubeletPort},
                                            routing::Reach::AnyServer, routing::Turn::Peek);
  if (plan.route.action == routing::Route::Action::Direct) {
    node.via = "direct";
    if (!node.tunnel) node.tunnel = fail(Fault::Unreachable, "no tunnel: {}", plan.route.reason);
  } else if (plan.route.action == routing::Route::Action::Tunnel && !node.tunnel) {
    if (node.isOverSsh) node.via = "ssh";
    node.tunnel = plan.tunnel;
  }
  node.history = context.histories.of(name);
  return node;
}

fleet::Diagnosis diagnosisOf(AdminContext context, const NodeView& node) {
  return fleet::diagnose({
      .name = node.name,
      .state = node.state(),
      .via = node.via,
      .isConnected = node.tunnel.has_value(),
      .absence = node.tunnel ? std::string_view() : node.tunnel.error().message,
      .waitingSince =
          node.waiting.empty() ? std::nullopt : std::optional(node.waiting.front().since),
      .expires = node.record ? node.record->firstExpiry() : std::nullopt,
      .object = node.object,
      .history = node.history,
      .outages = context.histories.outages(),
  });
}

}  // namespace

std::string_view NodeView::state() const {
  const bool isWanted = !waiting.empty();
  if (!record) return isWanted && !hasNode ? "waiting" : "unrecorded";
  if (!record->reservedKey.empty()) return "approved";
  if (record->state == store::NodeState::Open && isWanted) return "waiting";
  if (record->state == store::NodeState::Admitted && record->isQuarantined) return "quarantined";
  return record->stateName();
}

Task<MachinesByNode> findWaiting(AdminContext context, std::string name) {
  auto all = co_await context.nodes.gate.waitingFor(name);
  if (!all) {
    log::warning("showing only the machines that wait at this server: {}", all.error().message);
    all = context.nodes.room.listOwn(name);
  }
  MachinesByNode waiting;
  for (const auto& machine : *all) waiting[machine.node].push_back(machine);
  co_return waiting;
}

std::vector<std::string> namesAfter(AdminContext context, const MachinesByNode& waiting,
                                    const std::string& name, size_t count) {
  std::vector<std::string> names;
  std::ranges::set_union(context.dispatcher.table().nextNodeNames(name, count),
                         keysAfter(waiting, name, count), std::back_inserter(names));
  names.resize(std::min(names.size(), count));
  return names;
}

Task<std::vector<NodeView>> viewNodes(AdminContext context, const MachinesByNode& waiting,
                                      std::vector<std::string> names) {
  std::vector<NodeView> nodes;
  std::vector<std::shared_ptr<tunnel::Tunnel>> tunnels;
  RelayedHealth::NodesByServer relayed;
  nodes.reserve(names.size());
  for (const std::string& name : names) {
    NodeView& node = nodes.emplace_back(viewFromDirectory(context, name));
    if (const auto found = waiting.find(name); found != waiting.end()) node.waiting = found->second;
    node.diagnosis = diagnosisOf(context, node);
    const auto& held = tunnels.emplace_back(node.tunnel.value_or(nullptr));
    if (held && held->holder) relayed[held->holder->server].push_back(name);
  }
  const auto health = co_await tunnel::Tunnel::healthOf(std::move(tunnels));
  const RelayedHealth::ByNode told = co_await context.relayedHealth.of(std::move(relayed));
  for (size_t i = 0; i < nodes.size(); ++i) {
    const auto found = told.find(names[i]);
    nodes[i].health = found != told.end() ? found->second : health[i];
  }
  co_return nodes;
}

}  // namespace postern::admin
