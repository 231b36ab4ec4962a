#include "agent/route_watch.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>

#include "base/log.h"
#include "net/netlink.h"
#include "net/socket.h"

namespace postern::agent {
namespace {

// The kernel tells of an address before it has changed the routes that depend on it.
constexpr Duration kTimeForRoutesToSettle = 50ms;
constexpr uint32_t kRoutingEvents = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV4_ROUTE |
                                    RTMGRP_IPV4_RULE | RTMGRP_IPV6_IFADDR | RTMGRP_IPV6_ROUTE;

Result<Route> routeTo(const Ip& destination) {
  const std::string_view address = destination.bytes();
  const rtmsg head{.rtm_family = static_cast<uint8_t>(destination.isV4() ? AF_INET : AF_INET6),
                   .rtm_dst_len = static_cast<uint8_t>(8 * address.size())};
  TRY_ASSIGN(netlink::Answer answer,
             netlink::Answer::to(NETLINK_ROUTE, RTM_GETROUTE, 0, netlink::bytesOf(head),
                                 {{RTA_DST, address}}));
  Route route;
  // It answers with an error if there is none.
  std::ignore = answer.readBatch([&route](std::string_view body) {
    const auto part = [body](uint16_t type) {
      return netlink::attributeIn(body, type, sizeof(rtmsg));
    };
    route = {Ip::fromBytes(part(RTA_PREFSRC)), Ip::fromBytes(part(RTA_GATEWAY)),
             netlink::structIn<uint32_t>(part(RTA_OIF))};
  });
  return route;
}

}  // namespace

void RouteWatch::start() {
  if (auto subscription = netlink::subscribe(kRoutingEvents)) {
    listening_.spawn(listen(*std::move(subscription)));
  } else {
    log::debug("cannot follow the kernel's routes: {}", subscription.error().message);
  }
}

void RouteWatch::follow(const Ip& destination) {
  if (listening_.size() == 0) return;
  destination_ = destination;
  refresh();
}

Task<> RouteWatch::listen(Descriptor subscription) {
  Socket events(std::move(subscription), Socket::Kind::Unix);
  while ((co_await events.read()).has_value()) {
    co_await sleepFor(kTimeForRoutesToSettle);
    if (refresh()) changed_();
  }
}

bool RouteWatch::refresh() {
  if (!destination_) return false;
  const Result<Route> route = routeTo(*destination_);
  return route && std::exchange(current_, *route) != *route;
}

}  // namespace postern::agent
