#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "net/listener.h"
#include "podnet/node/lan/links.h"
#include "podnet/node/lan/sockets.h"

// podnet/node/lan/ links the nodes of one LAN, so that their pods' packets spare the uplink and
// outlast it. To hear a node's broadcast is the proof that it is on this LAN, so no addresses are
// compared between sites. Who it is, and what it may send, is the server's word.
namespace postern::podnet::lan {

struct Settings {
  uint16_t port = 0;  // For UDP and TCP. With zero, nothing is done.
  std::function<Identity()> identity;
};

// Sends and hears beacons, and takes calls.
class Lan {
 public:
  Lan(Settings settings, Links::Serve serve, Links::Ask ask);

  // Each stands until the next, however long the server is away.
  void follow(const Assignment& assignment);
  // Opens the ports if the node has a range, until it has none. It can be called again.
  void open();
  // Leaves the ports to the next agent. The links that there are go on.
  void closePorts();

  [[nodiscard]] std::vector<Assignment::Vouched> vouched() const { return links_.vouched(); }

 private:
  struct Ports {
    std::unique_ptr<Listener> calls;
    std::unique_ptr<BeaconSocket> ipv4;
    std::unique_ptr<BeaconSocket> ipv6;  // Null on a machine without it.
  };

  [[nodiscard]] Result<Ports> openPorts() const;
  Task<> keepPorts();
  Task<> takeCalls(Listener& listener);
  Task<> hearBeacons(BeaconSocket& socket);
  Task<> sendBeacons(const Ports& ports);
  void announceSoon();
  Task<> watchInterfaces();
  void refreshSubnets();

  Settings settings_;
  bool hasLeftPorts_ = false;
  std::vector<Cidr> clusterRanges_;
  Subnets subnets_;
  Backoff betweenBeacons_{250ms, 15s};
  Signal beaconIsDue_;
  Links links_;
  TaskSet running_;
};

}  // namespace postern::podnet::lan
