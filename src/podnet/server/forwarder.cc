#include "podnet/server/forwarder.h"

#include <utility>

#include "base/log.h"
#include "base/scope_exit.h"
#include "kube/status.h"
#include "net/relay.h"

namespace postern::podnet {
namespace {

constexpr std::string_view kServersPacketsPath = "/postern/v1/link/packets";
constexpr size_t kMostRememberedOwners = 65'536;
// Changes come in crowds, and one assignment may answer many.
constexpr Duration kBetweenAssignments = 250ms;
constexpr Duration kTimeToLinkForPackets = 5s;
constexpr Duration kPauseAfterLostLink = 1s;

}  // namespace

Forwarder::Port::Port(Hub& hub, std::string itsNode)
    : node(std::move(itsNode)), outlet(std::make_shared<Outlet>(hub.queues())) {}

Forwarder::Forwarder(Hub& hub) : hub_(hub) {
  background_.spawnEssential("tells nodes of their pod ranges", keepAssignments());
}

Task<Result<>> Forwarder::serveNode(std::string node, std::shared_ptr<tunnel::Tunnel> tunnel,
                                    Stream& stream) {
  Port port(hub_, std::move(node));
  nodes_.insert(&port);
  setNeighbours(port, {});
  hub_.attach(*tunnel, port.outlet);
  const ScopeExit leave([&] {
    hub_.detach(*tunnel);
    nodes_.erase(&port);
    setNeighbours(port, {});
    concerned_.erase({port.node, &port});
  });
  assign(port);
  co_return co_await race(receive(port, stream, tunnel.get()), pump(*port.outlet, stream));
}

Task<Result<>> Forwarder::receive(Port& port, Source& input, const tunnel::Tunnel* tunnel) {
  const auto take = [this, &port, tunnel](const Capsule& capsule) -> Result<> {
    if (capsule.type == Capsule::kDatagram) forward(port, capsule);
    if (capsule.type != Capsule::kMessage || tunnel == nullptr) return {};
    TRY_ASSIGN(NodeStatus status, NodeStatus::decode(capsule.value));
    if (status.neighbours != port.neighbours) {
      setNeighbours(port, status.neighbours);
      assign(port);
    }
    hub_.noteStatus(*tunnel, std::move(status));
    return {};
  };
  const ScopeExit flushLast([this] { batcher_.flush(); });
  co_return co_await readCapsules(input, take, [this] { batcher_.flush(); });
}

void Forwarder::forward(Port& from, const Capsule& capsule) {
  const std::optional<Packet> packet = Packet::in(capsule.value);
  if (!packet) {
    ++counts_.malformed;
    return;
  }
  const uint64_t version = hub_.ownersVersion();
  if (std::exchange(ownersVersion_, version) != version || owners_.size() > kMostRememberedOwners)
    owners_ = decltype(owners_)();

  // Another server has checked whose the source is, but may not have heard of a revocation.
  const bool isFromServer = from.node.empty();
  const Owner& sender = ownerOf(packet->source);
  if (!hub_.knowsNodes()) return answerUnreachable(from, *packet);
  if (sender.node.empty() || (!isFromServer && sender.node != from.node)) {
    ++counts_.forbidden;
    return;
  }
  Owner& receiver = ownerOf(packet->destination);
  const bool isRelayed = !receiver.server.empty();
  if (isRelayed && !isFromServer && !receiver.outlet) receiver.outlet = outletTo(receiver.server);
  if (receiver.outlet && !receiver.outlet->isClosed() && !(isRelayed && isFromServer)) {
    ++counts_.packets;
    counts_.bytes += packet->ip.size();
    batcher_.add(receiver.outlet, sender.flow, capsule);
  } else {
    answerUnreachable(from, *packet);
  }
}

void Forwarder::answerUnreachable(Port& from, const Packet& packet) {
  ++counts_.unreachable;
  if (const auto reply = from.replies.to(packet))
    from.outlet->send(0, Capsule::of(Capsule::kDatagram, *reply));
}

Forwarder::Owner& Forwarder::ownerOf(const Ip& address) {
  const auto [found, isNew] = owners_.try_emplace(address);
  Owner& owner = found->second;
  if (!isNew) return owner;
  owner = {hub_.ownerOf(address)};
  // Queues are fair between nodes, however many connections each has.
  owner.flow = static_cast<uint32_t>(std::hash<std::string>()(owner.node));
  return owner;
}

void Forwarder::setNeighbours(Port& port, std::vector<Neighbour> neighbours) {
  for (const Neighbour& one : port.neighbours) concerned_.erase({one.node, &port});
  port.neighbours = std::move(neighbours);
  for (const Neighbour& one : port.neighbours) concerned_.emplace(one.node, &port);
  concerned_.emplace(port.node, &port);
}

void Forwarder::assign(Port& port) {
  // The node keeps what it has, and so its neighbours, while a restarted server loads.
  if (!hub_.knowsNodes()) return;
  Assignment assignment = hub_.assignmentOf(port.node, port.neighbours);
  if (assignment == port.assignment) return;
  port.outlet->sendMessage(assignment.encode());
  port.assignment = std::move(assignment);
}

Task<> Forwarder::assignAll() {
  constexpr size_t kAssignedInTurn = 256;
  Port* last = nullptr;
  for (size_t done = 1; nodes_.upper_bound(last) != nodes_.end(); ++done) {
    last = *nodes_.upper_bound(last);
    assign(*last);
    if (done % kAssignedInTurn == 0) co_await Loop::current().nextTurn();
  }
}

Task<> Forwarder::keepAssignments() {
  for (uint64_t seen = 0;;) {
    co_await sleepFor(kBetweenAssignments);
    const auto changed = hub_.takeChanges(seen);
    if (!changed) {
      co_await assignAll();
      continue;
    }
    std::set<Port*> due;
    for (const std::string& node : *changed) {
      for (auto next = concerned_.lower_bound({node, nullptr});
           next != concerned_.end() && next->first == node; ++next) {
        due.insert(next->second);
      }
    }
    for (Port* port : due) assign(*port);
  }
}

auth::Route Forwarder::routeForServers(Forwarder* orNull) {
  const auto accept = [](Forwarder* self, auth::Call& call) -> Task<Result<http::Response>> {
    if (self == nullptr) co_return fail(Fault::NotFound, "this server runs without --pod-network");
    if (!call.request.overHttp2) co_return fail(Fault::Invalid, "packets take HTTP/2");
    co_return http::Response{.takeover = std::make_unique<http::Takeover>(
                                 std::bind_front(&Forwarder::serveServer, self))};
  };
  return {"POST", std::string(kServersPacketsPath), auth::Access::Peer,
          std::bind_front(accept, orNull), /*isTunnel=*/true};
}

// Only "unreachable" goes back this way.
Task<http::Headers> Forwarder::serveServer(Stream& stream) {
  Port port(hub_, "");
  std::ignore = co_await race(receive(port, stream), pump(*port.outlet, stream));
  co_return {};
}

// Packets wait in it while the link is opened.
std::shared_ptr<Outlet> Forwarder::outletTo(const std::string& server) {
  if (!servers_.contains(server)) {
    auto port = std::make_unique<Port>(hub_, "");
    servers_[server] = port->outlet;
    background_.spawn(linkTo(server, std::move(port)));
  }
  return servers_.at(server);
}

Task<> Forwarder::linkTo(std::string server, std::unique_ptr<Port> port) {
  const Result<> ended = co_await exchangeWith(server, *port);
  log::debug("no packets go to server {}: {}", server,
             ended ? "it closed the stream" : ended.error().message);
  port.reset();
  co_await sleepFor(kPauseAfterLostLink);
  servers_.erase(server);
  owners_.clear();
}

Task<Result<>> Forwarder::exchangeWith(const std::string& server, Port& port) {
  const kube::Api::Sender send = hub_.senderTo(server);
  if (!send) co_return fail(Fault::Unavailable, "it has left");
  http::Request request{
      .method = "POST", .target = std::string(kServersPacketsPath), .body = borrow(*port.outlet)};
  CO_TRY_ASSIGN(const http::Response response,
                co_await withTimeout(kTimeToLinkForPackets, "linking", send(std::move(request))));
  if (response.status == 200 && response.body) co_return co_await receive(port, *response.body);
  const auto body = co_await http::readBody(response.body, http::kSmallMessage);
  co_return fail(kube::errorIn(response, body.value_or("")));
}

void Forwarder::report(metrics::Report& report) const {
  report.gauge({"postern_pod_network_streams", "Tunnels that carry packets."}, {}, nodes_.size());
  report.counter({"postern_pod_packets_total", "Packets forwarded; a whole segment counts as one."},
                 {}, counts_.packets);
  report.counter({"postern_pod_bytes_total", "IP bytes in those packets."}, {}, counts_.bytes);
  report.counter(kDroppedPackets, {{"reason", "malformed"}}, counts_.malformed);
  report.counter(kDroppedPackets, {{"reason", "source"}}, counts_.forbidden);
  report.counter(kDroppedPackets, {{"reason", "unreachable"}}, counts_.unreachable);
}

}  // namespace postern::podnet
