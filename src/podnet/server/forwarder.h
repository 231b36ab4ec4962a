#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "async/concurrency.h"
#include "auth/router.h"
#include "base/metrics.h"
#include "podnet/packet.h"
#include "podnet/server/hub.h"
#include "podnet/unreachable.h"

namespace postern::podnet {

// One worker's share of the pod network: it forwards what comes on that worker's packet streams.
class Forwarder {
 public:
  explicit Forwarder(Hub& hub);

  // Ends with the stream. Fault::Invalid says that the agent broke the protocol.
  Task<Result<>> serveNode(std::string node, std::shared_ptr<tunnel::Tunnel> tunnel,
                           Stream& stream);
  // By which another server sends packets for this one's nodes.
  static auth::Route routeForServers(Forwarder* orNull);
  void report(metrics::Report& report) const;

 private:
  // This end of a packet stream.
  struct Port {
    Port(Hub& hub, std::string itsNode);
    Port(const Port&) = delete;
    Port& operator=(const Port&) = delete;
    ~Port() { outlet->close(); }

    std::string node;  // Empty if the other end is a server.
    std::shared_ptr<Outlet> outlet;
    UnreachableReplies replies;
    std::vector<Neighbour> neighbours;
    std::optional<Assignment> assignment;  // As it was last sent.
  };
  struct Owner : Hub::Owner {
    uint32_t flow = 0;
  };
  struct HashOfIp {
    size_t operator()(const Ip& ip) const { return std::hash<std::string_view>()(ip.bytes()); }
  };

  Task<Result<>> receive(Port& port, Source& input, const tunnel::Tunnel* tunnel = nullptr);
  void forward(Port& from, const Capsule& capsule);
  void answerUnreachable(Port& from, const Packet& packet);
  Owner& ownerOf(const Ip& address);

  void setNeighbours(Port& port, std::vector<Neighbour> neighbours);
  void assign(Port& port);
  Task<> assignAll();
  Task<> keepAssignments();

  Task<http::Headers> serveServer(Stream& stream);
  std::shared_ptr<Outlet> outletTo(const std::string& server);
  Task<> linkTo(std::string server, std::unique_ptr<Port> port);
  Task<Result<>> exchangeWith(const std::string& server, Port& port);

  Hub& hub_;
  Batcher batcher_;
  std::unordered_map<Ip, Owner, HashOfIp> owners_;
  uint64_t ownersVersion_ = 0;
  std::set<Port*> nodes_;
  // Each port under its node's name, and under its neighbours'.
  std::set<std::pair<std::string, Port*>> concerned_;
  std::map<std::string, std::shared_ptr<Outlet>> servers_;
  struct {
    uint64_t packets, bytes, malformed, forbidden, unreachable;
  } counts_{};
  TaskSet background_;
};

}  // namespace postern::podnet
