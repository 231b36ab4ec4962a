#include "podnet/unreachable.h"

#include <arpa/inet.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>

#include <cstring>

#include "net/netlink.h"

namespace postern::podnet {
namespace {

using netlink::bytesOf;

// The reply then fits the smallest packet that either family must carry.
constexpr size_t kMostQuoted = 512;
constexpr uint8_t kHopLimit = 64;

// RFC 1071, in network order.
uint16_t checksumOf(std::string_view bytes) {
  uint32_t sum = 0;
  for (size_t i = 0; i < bytes.size(); ++i)
    sum += uint32_t{static_cast<uint8_t>(bytes[i])} << (i % 2 == 0 ? 8 : 0);
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return htons(static_cast<uint16_t>(~sum));
}

std::string ipv4Reply(const Packet& packet, const std::string& quoted) {
  icmphdr icmp{.type = ICMP_DEST_UNREACH, .code = ICMP_HOST_UNREACH};
  icmp.checksum = checksumOf(std::string(bytesOf(icmp)) + quoted);
  iphdr ip{};
  ip.version = 4;
  ip.ihl = sizeof ip / 4;
  ip.tot_len = htons(static_cast<uint16_t>(sizeof ip + sizeof icmp + quoted.size()));
  ip.ttl = kHopLimit;
  ip.protocol = IPPROTO_ICMP;
  ip.saddr = netlink::structIn<uint32_t>(packet.destination.bytes());
  ip.daddr = netlink::structIn<uint32_t>(packet.source.bytes());
  ip.check = checksumOf(bytesOf(ip));
  return std::string(bytesOf(ip)).append(bytesOf(icmp)).append(quoted);
}

std::string ipv6Reply(const Packet& packet, const std::string& quoted) {
  icmp6_hdr icmp{.icmp6_type = ICMP6_DST_UNREACH, .icmp6_code = ICMP6_DST_UNREACH_ADDR};
  ip6_hdr ip{.ip6_src = netlink::structIn<in6_addr>(packet.destination.bytes()),
             .ip6_dst = netlink::structIn<in6_addr>(packet.source.bytes())};
  ip.ip6_vfc = 6 << 4;
  ip.ip6_plen = htons(static_cast<uint16_t>(sizeof icmp + quoted.size()));
  ip.ip6_nxt = IPPROTO_ICMPV6;
  ip.ip6_hlim = kHopLimit;
  // The pseudo-header's zeros add nothing to the sum.
  std::string summed(bytesOf(ip.ip6_src));
  summed.append(bytesOf(ip.ip6_dst)).append(bytesOf(ip.ip6_plen));
  summed.append(bytesOf(htons(IPPROTO_ICMPV6))).append(bytesOf(icmp)).append(quoted);
  icmp.icmp6_cksum = checksumOf(summed);
  return std::string(bytesOf(ip)).append(bytesOf(icmp)).append(quoted);
}

// No error is sent about another, or about what may be a later part of one. RFC 1122, 3.2.2.
bool mayBeAnswered(const Packet& packet) {
  const bool isV4 = packet.source.isV4();
  constexpr uint16_t kOffsetBits = IP_OFFMASK;
  if (isV4 && (ntohs(netlink::structIn<iphdr>(packet.ip).frag_off) & kOffsetBits) != 0)
    return false;
  if (packet.protocol != (isV4 ? int{IPPROTO_ICMP} : int{IPPROTO_ICMPV6})) return true;
  return packet.payload.starts_with(static_cast<char>(isV4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST));
}

}  // namespace

std::optional<std::string> UnreachableReplies::to(const Packet& packet) {
  if (!mayBeAnswered(packet) || !limit_.allows(Clock::now())) return std::nullopt;
  const std::string quoted(packet.ip.substr(0, kMostQuoted));
  return Packet::kContext + std::string(Packet::kOffloadHeaderSize, '\0') +
         (packet.source.isV4() ? ipv4Reply(packet, quoted) : ipv6Reply(packet, quoted));
}

}  // namespace postern::podnet
