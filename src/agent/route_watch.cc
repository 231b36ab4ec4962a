#include "agent/route_watch.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <cerrno>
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

Result<Descriptor> subscribeToRoutes() {
  Descriptor events(::socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
  const sockaddr_nl groups{.nl_family = AF_NETLINK,
                           .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV4_ROUTE |
                                        RTMGRP_IPV4_RULE | RTMGRP_IPV6_IFADDR | RTMGRP_IPV6_ROUTE};
  // One waiting event says as much as a thousand, so the rest may be dropped.
  const int on = 1;
  const int room = 8 * 1024;
  if (!events || ::setsockopt(events.get(), SOL_NETLINK, NETLINK_NO_ENOBUFS, &on, sizeof on) != 0 ||
      ::setsockopt(events.get(), SOL_SOCKET, SO_RCVBUF, &room, sizeof room) != 0 ||
      ::bind(events.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups) != 0) {
    return fail(Fault::Internal, "{}", describeErrno(errno));
  }
  return events;
}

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
  if (auto subscription = subscribeToRoutes()) {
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
