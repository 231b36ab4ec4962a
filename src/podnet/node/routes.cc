#include "podnet/node/routes.h"

#include <linux/rtnetlink.h>
#include <net/if.h>

#include <cerrno>
#include <string>

#include "net/netlink.h"
#include "podnet/node/tun_device.h"

namespace postern::podnet {
namespace {

using netlink::bytesOf;

constexpr uint32_t kDeviceMtu = 1500;
// Behind the route that the CNI's bridge has for the same range.
constexpr uint32_t kLastResort = 1 << 20;

Result<> changeRouting(uint16_t type, uint16_t flags, std::string_view head,
                       std::initializer_list<netlink::Attribute> attributes) {
  TRY_ASSIGN(netlink::Answer answer,
             netlink::Answer::to(NETLINK_ROUTE, type, flags | NLM_F_ACK, head, attributes));
  TRY(answer.readBatch([](std::string_view) {}));
  return {};
}

uint8_t familyOf(const Ip& address) { return address.isV4() ? AF_INET : AF_INET6; }

Result<> addAddress(uint32_t device, const Ip& address) {
  const ifaddrmsg head{.ifa_family = familyOf(address),
                       .ifa_prefixlen = static_cast<uint8_t>(8 * address.bytes().size()),
                       .ifa_flags = IFA_F_NODAD,
                       .ifa_index = device};
  return changeRouting(RTM_NEWADDR, NLM_F_CREATE | NLM_F_REPLACE, bytesOf(head),
                       {{IFA_LOCAL, address.bytes()}});
}

Result<> addRoute(const Cidr& range, uint8_t type,
                  std::initializer_list<netlink::Attribute> attributes) {
  const rtmsg head{.rtm_family = familyOf(range.network()),
                   .rtm_dst_len = static_cast<uint8_t>(range.bits()),
                   .rtm_table = RT_TABLE_MAIN,
                   .rtm_protocol = RTPROT_STATIC,
                   .rtm_type = type};
  const Result<> added =
      changeRouting(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE, bytesOf(head), attributes);
  if (!added) return added.error().within("routing {}", range.text());
  return {};
}

}  // namespace

Result<> routeIntoDevice(const std::vector<Cidr>& cluster, const std::vector<Cidr>& own) {
  const uint32_t device = ::if_nametoindex(std::string(TunDevice::kName).c_str());
  if (device == 0) return fail(Fault::NotFound, "{}: {}", TunDevice::kName, describeErrno(errno));
  const ifinfomsg up{
      .ifi_index = static_cast<int>(device), .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
  TRY(changeRouting(RTM_NEWLINK, 0, bytesOf(up), {{IFLA_MTU, bytesOf(kDeviceMtu)}}));
  for (const Cidr& range : own) {
    const Ip& address = range.network();
    TRY(addAddress(device, address));
    // Until the node has a pod, a packet for one would go back into the device.
    TRY(addRoute(range, RTN_UNREACHABLE,
                 {{RTA_DST, address.bytes()}, {RTA_PRIORITY, bytesOf(kLastResort)}}));
    for (const Cidr& whole : cluster) {
      if (!whole.contains(address)) continue;
      TRY(addRoute(whole, RTN_UNICAST,
                   {{RTA_DST, whole.network().bytes()},
                    {RTA_OIF, bytesOf(device)},
                    {RTA_PREFSRC, address.bytes()}}));
    }
  }
  return {};
}

}  // namespace postern::podnet
