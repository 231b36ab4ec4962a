// What a node sends on its packet stream, and what a server sends back.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "podnet/messages.h"
#include "podnet/testing.h"
#include "podnet/unreachable.h"
#include "target.h"

namespace postern::fuzz {
namespace {

using podnet::Capsule;
using podnet::Datagram;

bool checkIpPacket(std::string_view input) {
  const std::optional<podnet::Packet> packet = podnet::Packet::in(input);
  if (!packet) return false;
  require(packet->source.isV4() == packet->destination.isV4());
  require(packet->ip.size() == packet->payload.size() + (packet->source.isV4() ? 20 : 40));
  std::ignore = packet->flow();

  const uint8_t* offloads = asOctets(packet->forDevice.data());
  const size_t checksumAt = offloads[6] + offloads[8] + size_t{256} * (offloads[7] + offloads[9]);
  const bool isInPayload = checksumAt >= packet->ip.size() - packet->payload.size() &&
                           checksumAt + 2 <= packet->ip.size();
  require((offloads[0] & 1) == 0 || isInPayload);

  podnet::UnreachableReplies replies;
  if (const auto bytes = replies.to(*packet)) {
    const std::optional<podnet::Packet> reply = podnet::Packet::in(*bytes);
    require(reply && reply->destination == packet->source && !replies.to(*reply));
  }
  return true;
}

// Those before any error.
std::vector<std::string> capsulesAmong(const std::vector<std::string_view>& pieces) {
  std::vector<std::string> found;
  podnet::CapsuleReader reader;
  for (std::string_view piece : pieces) {
    for (;;) {
      const auto capsule = reader.next(piece);
      if (!accepted(capsule)) return found;
      if (!*capsule) break;
      require((*capsule)->whole.size() <= Capsule::kLargest);
      found.push_back(fmt::format("{}:{}", (*capsule)->type, (*capsule)->value));
    }
  }
  return found;
}

bool checkCapsules(std::string_view input) {
  const std::vector<std::string> whole = capsulesAmong({input});
  require(whole == capsulesAmong(piecesOf(input)));
  return !whole.empty();
}

bool checkAssignment(std::string_view input) {
  const auto read = podnet::Assignment::decode(input);
  if (!accepted(read)) return false;
  const auto again = podnet::Assignment::decode(read->encode());
  require(hasNoControls(read->refusal) && again && again->ranges == read->ranges &&
          again->neighbours == read->neighbours && again->lanSecret == read->lanSecret);
  return true;
}

bool checkAgentsStatus(std::string_view input) {
  const auto read = podnet::NodeStatus::decode(input);
  if (!accepted(read)) return false;
  require(hasNoControls(read->trouble) && read->neighbours.size() <= podnet::kMostNeighbours &&
          read->links <= read->neighbours.size());
  return true;
}

const Target kIpPacket("ip-packet", checkIpPacket,
                       {Datagram{"10.42.1.2", "10.42.2.2"}.bytes(),
                        Datagram::segment("10.42.1.2", "10.42.2.2", 40).bytes(),
                        Datagram::segment("fd42::1", "fd42::2", 40).bytes()});
const Target kCapsules("capsules", checkCapsules,
                       {Datagram{"10.42.1.2", "10.42.2.2"}.capsule() + "\x3f\x02{}"});
const Target kPodNetworkMessages(
    "pod-network-messages", eachOf<checkAssignment, checkAgentsStatus>,
    {R"({"clusterCIDRs":["10.42.0.0/16"],"podCIDRs":["10.42.1.0/24"],"refusal":"","trouble":"",)"
     R"("lanSecret":"00","links":1,)"
     R"("neighbours":[{"node":"shop","key":"00","podCIDRs":["10.42.2.0/24"]}]})"});

}  // namespace
}  // namespace postern::fuzz
