#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "async/concurrency.h"
#include "net/pki/certificate.h"
#include "net/pre_auth_limiter.h"
#include "net/stream.h"
#include "net/tls/context.h"
#include "podnet/node/lan/neighbours.h"

namespace postern::podnet::lan {

struct Identity {
  std::string node;
  pki::Credential credential;  // Only its key counts.
};

// Turns beacons and calls into links, one to each neighbour that the server vouches for. It opens
// no socket itself. docs/reference/protocol.md has the steps.
class Links {
 public:
  static constexpr size_t kMostSilentCallers = 64;

  // Carries packets until the stream ends.
  using Serve = std::function<Task<Result<>>(Stream&, std::vector<Cidr> ranges)>;
  // With all whom the server is to be asked about. It may repeat itself.
  using Ask = std::function<void(std::vector<Neighbour>)>;
  struct Hooks {
    Serve serve;
    Ask ask;
    // Some neighbour may now lack a link that it could have.
    std::function<void()> announce;
  };
  using Dial = std::function<Result<std::unique_ptr<Stream>>()>;

  explicit Links(Hooks hooks) : hooks_(std::move(hooks)) {}

  // An assignment with no ranges ends every link.
  Result<> follow(const Assignment& assignment, const Identity& identity);
  // Ends every link, and forgets every neighbour.
  void close();
  [[nodiscard]] std::vector<Assignment::Vouched> vouched() const { return neighbours_.vouched(); }
  // The calls below need this.
  [[nodiscard]] bool isOpen() const { return self_.has_value(); }

  [[nodiscard]] std::string beaconFrom(const Ip& ownAddress) const;
  // `dial` calls the source from `ownAddress`.
  void onBeacon(std::string_view beacon, const Ip& source, const Ip& ownAddress, const Dial& dial);
  void onCall(std::unique_ptr<Stream> stream, const Ip& source);

 private:
  struct Self {
    std::string node;
    std::string key;
    tls::Context calling;
    tls::Context answering;
  };
  // The other end of a connection, as far as it is known yet.
  struct Peer {
    Ip address;
    std::unique_ptr<Stream> stream;
    Neighbour neighbour;
  };
  struct Link {
    const Peer& peer;
    std::vector<Cidr> ranges;
    bool wasStalled = false;
    std::string_view whyEnded;
    Latch ended;

    void end(std::string_view why);
    Task<Result<>> untilEnded();
  };

  Result<> becomeSelf(const Identity& identity);
  // Of a pair, the node with the lower name decides which connection is their link.
  [[nodiscard]] bool decidesFor(const Peer& peer) const;

  Task<> answer(Peer peer);
  Task<Result<>> readBeacon(Peer& peer);
  // With this node's beacon if it is the caller.
  Task<> meet(Peer peer, std::optional<std::string> ownBeacon);
  Task<Result<>> prepare(Peer& peer, std::optional<std::string> ownBeacon);
  Task<Result<>> shakeHands(Peer& peer, std::optional<std::string> ownBeacon);
  Task<Result<>> checkVouched(const Peer& peer);
  Task<> keepLink(const Peer& peer);
  Task<Result<>> carry(const Link& link);
  Task<> watchLinks();

  Hooks hooks_;
  std::optional<Self> self_;
  std::string secret_;
  Neighbours neighbours_;
  Signal answered_;
  // Apart, so that those who lack the secret cannot crowd out those who have it.
  PreAuthLimiter silentCallers_{kMostSilentCallers};
  PreAuthLimiter meetings_{2 * kMostNeighbours};
  std::map<std::string, Link*> links_;  // By node.
  TaskSet watching_;
  TaskSet connections_;
};

}  // namespace postern::podnet::lan
