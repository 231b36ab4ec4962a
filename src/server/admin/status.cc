#include "server/admin/status.h"

#include <functional>
#include <optional>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "base/text.h"
#include "server/admin/nodes.h"

namespace postern::admin {
namespace {

// Past that, the page may as well read the list again.
constexpr size_t kMostChangesSent = 2000;
// The kernel tells of all connections at once, so a large fleet's are read less often.
constexpr Duration kLifeOfTrafficPerConnection = 2ms;

void addBytes(const std::shared_ptr<const TrafficByPeer>& traffic, json::Object& tunnel) {
  const json::Value* from = tunnel.if_contains(tunnel.contains("balancer") ? "balancer" : "from");
  if (from == nullptr || tunnel.contains("server")) return;
  const auto found = traffic->find(json::text(*from, ""));
  if (found == traffic->end()) return;
  const std::optional<Traffic>& bytes = found->second;
  if (!bytes) return;
  tunnel["bytesSent"] = bytes->sent;
  tunnel["bytesReceived"] = bytes->received;
}

}  // namespace

Status::Status(AdminContext context) : context_(context) {
  const auto directory = context.dispatcher.sharedDirectory().write();
  for (auto* hook :
       {&directory->table.onNodeChange, &directory->agents.onChange, &directory->ssh.onChange,
        &directory->relayed.agents.onChange, &directory->relayed.ssh.onChange}) {
    *hook = [changes = changes_, before = *hook](const std::string& node) {
      before(node);
      changes->note(node);
    };
  }
  context.histories.onChange = [changes = changes_](const std::string& node) {
    node.empty() ? changes->noteAll() : changes->note(node);
  };
}

Task<NodeListWriter> Status::report(Page page, std::string since) {
  NodeListWriter::Format format{.detail = Detail::Status};
  co_await addTraffic(format, /*mayBeOld=*/page.limit.has_value());
  format.head["now"] = systemNow().time_since_epoch() / 1ms;
  MachinesByNode waiting = co_await findWaiting(context_, "");
  if (page.limit) co_await addChanges(format, waiting, std::move(since));
  co_return NodeListWriter(context_, std::move(page), std::move(waiting), std::move(format));
}

Task<> Status::addTraffic(NodeListWriter::Format& format, bool mayBeOld) {
  if (!traffic_ || !mayBeOld ||
      Clock::now() - measured_ >= std::ssize(*traffic_) * kLifeOfTrafficPerConnection) {
    Result<TrafficByPeer> traffic = co_await measureTraffic();
    if (!traffic) {
      format.head["trafficError"] = traffic.error().message;
      co_return;
    }
    traffic_ = std::make_shared<const TrafficByPeer>(*std::move(traffic));
    measured_ = Clock::now();
  }
  format.head["trafficAt"] = (systemNow() - (Clock::now() - measured_)).time_since_epoch() / 1ms;
  format.amend = std::bind_front(addBytes, traffic_);
}

// Names that a machine waits for are always among them, since no log follows the waiting room.
Task<> Status::addChanges(NodeListWriter::Format& format, const MachinesByNode& waiting,
                          std::string since) {
  format.head["version"] = run_ + std::to_string(changes_->version());
  const auto version =
      since.starts_with(run_) ? parseNumber<uint64_t>(since.substr(run_.size())) : std::nullopt;
  auto known = version ? changes_->since(*version) : std::nullopt;
  if (known && known->size() > kMostChangesSent) known.reset();
  if (!known && !since.empty()) format.head["resync"] = true;
  std::set<std::string> names = std::move(known).value_or(std::set<std::string>());
  for (const std::string& name : std::views::keys(waiting)) names.insert(name);

  json::Array changed;
  json::Array gone;
  while (!names.empty()) {
    std::vector<std::string> batch;
    while (!names.empty() && batch.size() < kNodesInTurn)
      batch.push_back(std::move(names.extract(names.begin()).value()));
    const std::vector<NodeView> nodes = co_await viewNodes(context_, waiting, std::move(batch));
    for (const NodeView& node : nodes) {
      if (node.isKnown()) {
        changed.push_back(describe(context_, node, Detail::Status));
        if (format.amend) format.amend(changed.back().as_object());
      } else {
        gone.emplace_back(node.name);
      }
    }
    co_await Loop::current().nextTurn();
  }
  format.head["changed"] = std::move(changed);
  format.head["gone"] = std::move(gone);
}

}  // namespace postern::admin
