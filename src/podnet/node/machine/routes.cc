#include "podnet/node/machine/routes.h"

#include <linux/rtnetlink.h>
#include <net/if.h>

#include <algorithm>
#include <cerrno>
#include <string>
#include <tuple>

#include "net/netlink.h"
#include "podnet/node/tun_device.h"

namespace postern::podnet {
namespace {

using netlink::bytesOf;

// Behind the route that a bridge would have for the same range. It also marks the route as ours.
constexpr uint32_t kLastResort = 1 << 20;

Result<> changeRouting(uint16_t type, uint16_t flags, std::string_view head,
                       std::initializer_list<netlink::Attribute> attributes) {
  TRY_ASSIGN(netlink::Answer answer,
             netlink::Answer::to(NETLINK_ROUTE, type, flags | NLM_F_ACK, head, attributes));
  TRY(answer.readBatch([](std::string_view) {}));
  return {};
}

uint8_t familyOf(const Ip& address) { return address.isV4() ? AF_INET : AF_INET6; }

// Zero if there is none.
uint32_t deviceIndex() { return ::if_nametoindex(std::string(TunDevice::kName).c_str()); }

Result<> changeAddress(uint16_t type, uint16_t flags, uint32_t device, const Ip& address) {
  const ifaddrmsg head{.ifa_family = familyOf(address),
                       .ifa_prefixlen = static_cast<uint8_t>(8 * address.bytes().size()),
                       .ifa_flags = IFA_F_NODAD,
                       .ifa_index = device};
  return changeRouting(type, flags, bytesOf(head), {{IFA_LOCAL, address.bytes()}});
}

rtmsg routeTo(const Cidr& range, uint8_t type) {
  return {.rtm_family = familyOf(range.network()),
          .rtm_dst_len = static_cast<uint8_t>(range.bits()),
          .rtm_table = RT_TABLE_MAIN,
          .rtm_protocol = RTPROT_STATIC,
          .rtm_type = type};
}

Result<std::vector<Cidr>> rangesOfLastResort() {
  std::vector<Cidr> ranges;
  const auto note = [&](std::string_view route) {
    const auto head = netlink::structIn<rtmsg>(route);
    const auto attribute = [&](uint16_t type) {
      return netlink::attributeIn(route, type, sizeof head);
    };
    if (head.rtm_type != RTN_UNREACHABLE || head.rtm_table != RT_TABLE_MAIN ||
        head.rtm_protocol != RTPROT_STATIC ||
        netlink::structIn<uint32_t>(attribute(RTA_PRIORITY)) != kLastResort) {
      return;
    }
    if (const auto network = Ip::fromBytes(attribute(RTA_DST)))
      ranges.emplace_back(*network, head.rtm_dst_len);
  };
  TRY_ASSIGN(netlink::Answer answer,
             netlink::Answer::to(NETLINK_ROUTE, RTM_GETROUTE, NLM_F_DUMP, bytesOf(rtmsg{})));
  for (bool hasEnded = false; !hasEnded;) {
    TRY_ASSIGN(hasEnded, answer.readBatch(note));
  }
  return ranges;
}

Result<> addRoute(const Cidr& range, uint8_t type,
                  std::initializer_list<netlink::Attribute> attributes) {
  const rtmsg head = routeTo(range, type);
  const Result<> added =
      changeRouting(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE, bytesOf(head), attributes);
  if (!added) return added.error().within("routing {}", range.text());
  return {};
}

}  // namespace

Result<> routeIntoDevice(const std::vector<Cidr>& cluster, const std::vector<Cidr>& own) {
  const uint32_t device = deviceIndex();
  if (device == 0) return fail(Fault::NotFound, "{}: {}", TunDevice::kName, describeErrno(errno));
  const ifinfomsg up{
      .ifi_index = static_cast<int>(device), .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
  TRY(changeRouting(RTM_NEWLINK, 0, bytesOf(up), {{IFLA_MTU, bytesOf(TunDevice::kMtu)}}));
  for (const Cidr& range : own) {
    const Ip& address = range.network();
    // To replace it would tell every program that watches addresses of a change.
    const Result<> added = changeAddress(RTM_NEWADDR, NLM_F_CREATE | NLM_F_EXCL, device, address);
    if (!added && added.error().fault != Fault::Conflict) return added;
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

Result<> removeRangesBut(const std::vector<Cidr>& own) {
  TRY_ASSIGN(const std::vector<Cidr> ranges, rangesOfLastResort());
  for (const Cidr& range : ranges) {
    if (std::ranges::find(own, range) != own.end()) continue;
    // The device may have been made anew.
    std::ignore = changeAddress(RTM_DELADDR, 0, deviceIndex(), range.network());
    TRY(changeRouting(RTM_DELROUTE, 0, bytesOf(routeTo(range, RTN_UNREACHABLE)),
                      {{RTA_DST, range.network().bytes()}, {RTA_PRIORITY, bytesOf(kLastResort)}}));
  }
  return {};
}

Result<> removeDevice() {
  const ifinfomsg device{.ifi_index = static_cast<int>(deviceIndex())};
  return device.ifi_index == 0 ? Result<>() : changeRouting(RTM_DELLINK, 0, bytesOf(device), {});
}

}  // namespace postern::podnet
