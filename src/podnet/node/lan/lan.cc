#include "podnet/node/lan/lan.h"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <optional>
#include <utility>

#include "base/last_failure.h"
#include "base/log.h"
#include "base/rate_limit.h"
#include "net/netlink.h"
#include "net/socket.h"

namespace postern::podnet::lan {
namespace {

constexpr Duration kLeastBetweenBeacons = 250ms;
// Pods change a node's interfaces all day, and each change is several events.
constexpr Duration kTimeForInterfacesToSettle = 250ms;

// Leaves a flood in the kernel's queue, which drops it.
class Pace {
 public:
  Task<> untilNext() {
    while (!limit_.allows(Clock::now())) co_await sleepFor(10ms);
  }

 private:
  RateLimit limit_{64, 1000};
};

}  // namespace

Lan::Lan(Settings settings, Links::Serve serve, Links::Ask ask)
    : settings_(std::move(settings)),
      links_({std::move(serve), std::move(ask), std::bind_front(&Lan::announceSoon, this)}) {}

void Lan::follow(const Assignment& assignment) {
  if (settings_.port == 0) return;
  clusterRanges_ = assignment.clusterRanges;
  const Result<> followed = links_.follow(assignment, settings_.identity());
  if (!followed) {
    log::warning("no links on the LAN: {}", followed.error().message);
    links_.close();
  }
  if (!links_.isOpen()) running_.cancelAll();
}

void Lan::open() {
  if (links_.isOpen() && !hasLeftPorts_ && running_.size() == 0) running_.spawn(keepPorts());
}

void Lan::closePorts() {
  hasLeftPorts_ = true;
  running_.cancelAll();
}

Result<Lan::Ports> Lan::openPorts() const {
  Ports ports;
  TRY_ASSIGN(ports.calls, Listener::onTcp({"::", settings_.port}));
  TRY_ASSIGN(ports.ipv4, BeaconSocket::open(AF_INET, settings_.port));
  ports.ipv6 = BeaconSocket::open(AF_INET6, settings_.port).value_or(nullptr);
  return ports;
}

Task<> Lan::keepPorts() {
  Result<Ports> ports = openPorts();
  Backoff backoff(100ms, 10s);
  for (LastFailure failure; !ports; ports = openPorts()) {
    if (failure.isNew(ports))
      log::warning("no links on the LAN: {}; see --lan-port", failure.cause());
    co_await sleepFor(backoff.next());
  }
  // In this order, so that the subnets are known, and no change to them is missed.
  co_await race(watchInterfaces(), sendBeacons(*ports), takeCalls(*ports->calls),
                hearBeacons(*ports->ipv4), ports->ipv6 ? hearBeacons(*ports->ipv6) : forever());
}

Task<> Lan::takeCalls(Listener& listener) {
  for (Pace pace;; co_await pace.untilNext()) {
    Descriptor connection = co_await listener.accept();
    const std::optional<Origin> origin = originOfCall(connection);
    if (!origin || subnets_.holding(origin->address, origin->interface) == nullptr) continue;
    links_.onCall(std::make_unique<Socket>(std::move(connection), Socket::Kind::Tcp),
                  origin->address);
  }
}

Task<> Lan::hearBeacons(BeaconSocket& socket) {
  for (Pace pace;; co_await pace.untilNext()) {
    const BeaconSocket::Heard heard = co_await socket.receive();
    const Ip& source = heard.origin.address;
    const Subnet* subnet = subnets_.holding(source, heard.origin.interface);
    if (subnet == nullptr) continue;
    links_.onBeacon(heard.bytes, source, subnet->ownAddress,
                    std::bind_front(dialOnLink, *subnet, source, settings_.port));
  }
}

Task<> Lan::sendBeacons(const Ports& ports) {
  for (;;) {
    refreshSubnets();
    for (const Subnet& subnet : subnets_.toAnnounceOn()) {
      if (const auto& socket = subnet.ownAddress.isV4() ? ports.ipv4 : ports.ipv6)
        socket->broadcast(subnet, links_.beaconFrom(subnet.ownAddress));
    }
    co_await sleepFor(kLeastBetweenBeacons);
    co_await untilNotified(beaconIsDue_, betweenBeacons_.next());
  }
}

void Lan::announceSoon() {
  betweenBeacons_.reset();
  beaconIsDue_.notify();
}

// Where netlink is forbidden, a change is noticed with the next beacon.
Task<> Lan::watchInterfaces() {
  if (auto events = netlink::subscribe(RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR)) {
    Socket changes(*std::move(events), Socket::Kind::Unix);
    while ((co_await changes.read()).has_value()) {
      co_await sleepFor(kTimeForInterfacesToSettle);
      refreshSubnets();
    }
  }
  co_await forever();
}

void Lan::refreshSubnets() {
  if (std::exchange(subnets_, Subnets::ofMachine(clusterRanges_)) != subnets_) announceSoon();
}

}  // namespace postern::podnet::lan
