#include "podnet/packet.h"

#include <netinet/in.h>

#include <boost/endian/conversion.hpp>
#include <functional>

#include "base/bytes.h"

namespace postern::podnet {
namespace {

constexpr size_t kIpv4HeaderSize = 20;
constexpr size_t kIpv6HeaderSize = 40;
constexpr size_t kTcpHeaderSize = 20;
constexpr size_t kTcpChecksumAt = 16;

uint16_t bigU16At(std::string_view bytes, size_t at) {
  return boost::endian::load_big_u16(asOctets(bytes.data()) + at);
}

// Options are refused, since a source route would lead a packet past its checked destination.
std::optional<Packet> ipv4PacketIn(std::string_view ip) {
  constexpr char kVersionAndLength = 0x45;
  constexpr uint16_t kFragmentBits = 0x3fff;
  if (ip.size() < kIpv4HeaderSize || ip[0] != kVersionAndLength || bigU16At(ip, 2) != ip.size())
    return std::nullopt;
  return Packet{.source = *Ip::fromBytes(ip.substr(12, 4)),
                .destination = *Ip::fromBytes(ip.substr(16, 4)),
                .protocol = static_cast<uint8_t>(ip[9]),
                .isFragment = (bigU16At(ip, 6) & kFragmentBits) != 0,
                .ip = ip,
                .payload = ip.substr(kIpv4HeaderSize)};
}

std::optional<Packet> ipv6PacketIn(std::string_view ip) {
  if (ip.size() < kIpv6HeaderSize || bigU16At(ip, 4) != ip.size() - kIpv6HeaderSize)
    return std::nullopt;
  const Packet packet{.source = *Ip::fromBytes(ip.substr(8, 16)),
                      .destination = *Ip::fromBytes(ip.substr(24, 16)),
                      .protocol = static_cast<uint8_t>(ip[6]),
                      .isFragment = false,
                      .ip = ip,
                      .payload = ip.substr(kIpv6HeaderSize)};
  // A mapped address would be judged by the IPv4 ranges.
  if (packet.source.isV4() || packet.destination.isV4()) return std::nullopt;
  return packet;
}

// struct virtio_net_hdr, little-endian: the work that the sender's kernel has left undone.
struct OffloadHeader {
  static constexpr uint8_t kNeedsChecksum = 1;
  static constexpr uint8_t kChecksumIsValid = 2;
  static constexpr uint8_t kSplitsNothing = 0;
  static constexpr uint8_t kSplitsTcp4 = 1;
  static constexpr uint8_t kSplitsTcp6 = 4;
  static constexpr uint16_t kSmallestSegment = 8;  // As Linux's TCP has it.

  explicit OffloadHeader(const uint8_t* octets)
      : flags(octets[0]),
        segmentation(octets[1]),
        headersSize(boost::endian::load_little_u16(octets + 2)),
        segmentSize(boost::endian::load_little_u16(octets + 4)),
        checksumStart(boost::endian::load_little_u16(octets + 6)),
        checksumOffset(boost::endian::load_little_u16(octets + 8)) {}

  [[nodiscard]] bool suits(const Packet& packet) const {
    if ((flags & ~(kNeedsChecksum | kChecksumIsValid)) != 0 || headersSize > packet.ip.size())
      return false;
    if ((flags & kNeedsChecksum) == 0) return segmentation == kSplitsNothing;
    // A checksum written into the IP header could change an address that has been checked.
    const size_t payloadStart = packet.ip.size() - packet.payload.size();
    if (checksumStart < payloadStart || checksumStart + checksumOffset + 2 > packet.ip.size())
      return false;
    if (segmentation == kSplitsNothing) return true;
    const bool followsExtensions = !packet.source.isV4() && checksumStart > payloadStart;
    const bool isTcp = (packet.protocol == IPPROTO_TCP) != followsExtensions &&
                       (checksumStart == payloadStart || followsExtensions);
    return segmentation == (packet.source.isV4() ? kSplitsTcp4 : kSplitsTcp6) && isTcp &&
           !packet.isFragment && segmentSize >= kSmallestSegment &&
           checksumOffset == kTcpChecksumAt && checksumStart + kTcpHeaderSize <= packet.ip.size();
  }

  uint8_t flags;
  uint8_t segmentation;
  size_t headersSize;
  size_t segmentSize;
  size_t checksumStart;
  size_t checksumOffset;
};

}  // namespace

std::optional<Packet> Packet::in(std::string_view datagram) {
  if (datagram.size() <= 1 + kOffloadHeaderSize || datagram[0] != kContext) return std::nullopt;
  const std::string_view forDevice = datagram.substr(1);
  const std::string_view ip = forDevice.substr(kOffloadHeaderSize);
  const bool isV6 = static_cast<uint8_t>(ip[0]) >> 4 == 6;
  std::optional<Packet> packet = isV6 ? ipv6PacketIn(ip) : ipv4PacketIn(ip);
  if (!packet || !OffloadHeader(asOctets(forDevice.data())).suits(*packet)) return std::nullopt;
  packet->forDevice = forDevice;
  return packet;
}

uint32_t Packet::flow() const {
  const bool hasPorts = (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP) && !isFragment;
  const std::hash<std::string_view> hash;
  const std::string_view addresses = source.isV4() ? ip.substr(12, 8) : ip.substr(8, 32);
  return static_cast<uint32_t>(hash(addresses) ^ (hasPorts ? hash(payload.substr(0, 4)) : 0));
}

}  // namespace postern::podnet
