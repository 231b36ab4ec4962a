#include "podnet/node/router.h"

#include <algorithm>
#include <utility>

#include "async/concurrency.h"
#include "base/scope_exit.h"
#include "net/relay.h"

namespace postern::podnet {
namespace {

constexpr size_t kBeforeOffloadHeader = Capsule::kHeadSize + sizeof(Packet::kContext);
// A small packet counts as this much, so that a flood of them shares the loop too.
constexpr size_t kLeastCostOfPacket = Bytes::kBatch / 64;
// Two of the largest segments come to a little less than a batch.
constexpr size_t kEnoughForOneTurn = Bytes::kBatch - 4096;

}  // namespace

void Router::useRanges(std::vector<Cidr> cluster, std::vector<Cidr> own) {
  clusterRanges_ = std::move(cluster);
  ownRanges_ = std::move(own);
}

// It never waits for a link: the queues drop instead, and treat each flow fairly.
Task<Error> Router::serveDevice(Descriptor device) {
  device_.emplace(std::move(device));
  const ScopeExit close([this] { device_.reset(); });
  for (;;) {
    const Result<size_t> cost = readBatch();
    batcher_.flush();
    if (!cost) co_return cost.error();
    if (*cost < kEnoughForOneTurn) {
      co_await device_->untilReadable();
    } else {
      co_await Loop::current().nextTurn();
    }
  }
}

// Each packet is read into its place in a capsule, in the buffer that will be queued.
Result<size_t> Router::readBatch() {
  size_t cost = 0;
  while (cost < kEnoughForOneTurn) {
    const std::span<char> room = batcher_.room();
    TRY_ASSIGN(const size_t size, device_->read(room.subspan(kBeforeOffloadHeader)));
    if (size == 0) break;
    cost += std::max(size, kLeastCostOfPacket);
    if (kBeforeOffloadHeader + size > room.size()) continue;  // The kernel has cut it short.
    room[Capsule::kHeadSize] = Packet::kContext;
    sendOut(Capsule::around(Capsule::kDatagram, room.first(kBeforeOffloadHeader + size)));
  }
  return cost;
}

void Router::sendOut(const Capsule& capsule) {
  const std::optional<Packet> packet = Packet::in(capsule.value);
  // The kernel also sends the device its own multicast.
  if (!packet || !anyContains(clusterRanges_, packet->destination)) return;
  const bool mayLeave =
      anyContains(ownRanges_, packet->source) && !anyContains(ownRanges_, packet->destination);
  if (const Link* link = mayLeave ? linkTo(packet->destination) : nullptr) {
    batcher_.add(link->outlet, packet->flow(), capsule);
  } else if (const auto reply = replies_.to(*packet)) {
    device_->write(Packet::in(*reply).value().forDevice);
  }
}

const Router::Link* Router::linkTo(const Ip& address) const {
  for (const Link& link : neighbours_) {
    if (anyContains(link.ranges, address)) return &link;
  }
  return servers_.empty() ? nullptr : &servers_.front();
}

Task<Result<>> Router::serveServer(Stream& stream, OnMessage onMessage) {
  return serve(servers_, {}, stream, std::move(onMessage));
}

Task<Result<>> Router::serveNeighbour(Stream& stream, std::vector<Cidr> ranges) {
  if (ranges.empty()) co_return fail(Fault::Forbidden, "it has no pod range");
  co_return co_await serve(neighbours_, std::move(ranges), stream, nullptr);
}

Task<Result<>> Router::serve(std::list<Link>& links, std::vector<Cidr> ranges, Stream& stream,
                             OnMessage onMessage) {
  const auto link =
      links.insert(links.begin(), {std::move(ranges), std::make_shared<Outlet>(queues_)});
  const ScopeExit leave([&] {
    link->outlet->close();
    links.erase(link);
  });
  if (onMessage && !message_.empty()) link->outlet->sendMessage(message_);
  const auto take = [&](const Capsule& capsule) -> Result<> {
    if (capsule.type == Capsule::kDatagram) deliver(*link, capsule);
    return capsule.type == Capsule::kMessage && onMessage ? onMessage(capsule.value) : Result<>();
  };
  co_return co_await race(readCapsules(stream, take), pump(*link->outlet, stream));
}

// Not even a server may reach the node's LAN this way, or speak as one of its pods.
void Router::deliver(const Link& from, const Capsule& capsule) {
  const std::optional<Packet> packet = Packet::in(capsule.value);
  if (!packet || !anyContains(ownRanges_, packet->destination) ||
      anyContains(ownRanges_, packet->source) ||
      !anyContains(from.ranges.empty() ? clusterRanges_ : from.ranges, packet->source)) {
    return;
  }
  if (device_) {
    device_->write(packet->forDevice);
  } else if (const auto reply = replies_.to(*packet)) {
    from.outlet->send(0, Capsule::of(Capsule::kDatagram, *reply));
  }
}

void Router::tellServers(std::string message) {
  if (message == message_) return;
  message_ = std::move(message);
  for (const Link& server : servers_) server.outlet->sendMessage(message_);
}

}  // namespace postern::podnet
