#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "podnet/node/tun_device.h"
#include "podnet/outlet.h"
#include "podnet/packet.h"
#include "podnet/unreachable.h"

namespace postern::podnet {

// A node's data path: between its TUN device, its servers and its neighbours.
class Router {
 public:
  using OnMessage = std::function<Result<>(std::string_view)>;

  // No packet passes while the node has no range of its own.
  void useRanges(std::vector<Cidr> cluster, std::vector<Cidr> own);

  // Ends only if the device fails. Until it runs, packets for this node are unreachable.
  Task<Error> serveDevice(Descriptor device);
  // These end with their streams. Of several to the same place, the newest is sent on.
  Task<Result<>> serveServer(Stream& stream, OnMessage onMessage);
  Task<Result<>> serveNeighbour(Stream& stream, std::vector<Cidr> ranges);

  // Now, and on each later stream to a server.
  void tellServers(std::string message);

 private:
  struct Link {
    std::vector<Cidr> ranges;  // None for a server, which speaks for all other nodes.
    std::shared_ptr<Outlet> outlet;
  };

  Task<Result<>> serve(std::list<Link>& links, std::vector<Cidr> ranges, Stream& stream,
                       OnMessage onMessage);
  Result<size_t> readBatch();
  void sendOut(const Capsule& capsule);
  [[nodiscard]] const Link* linkTo(const Ip& address) const;
  void deliver(const Link& from, const Capsule& capsule);

  std::vector<Cidr> clusterRanges_;
  std::vector<Cidr> ownRanges_;
  std::optional<TunDevice> device_;
  QueueTotals queues_;
  std::list<Link> servers_;  // Newest first.
  std::list<Link> neighbours_;
  std::string message_;
  Batcher batcher_;
  UnreachableReplies replies_;
};

}  // namespace postern::podnet
