#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "async/shared_latch.h"
#include "net/http/client.h"
#include "tunnel/dialer.h"

namespace postern::peers {

// Passes dials to one other server. Each loop opens connections of its own when it first needs
// them, so a relayed stream never leaves its caller's loop. Any loop may call it.
class Relay {
 public:
  Relay(Network& network, http::Endpoint endpoint);

  // The relay must outlive the task, but need not outlive the stream.
  Task<tunnel::DialResult> dial(HostPort target, tunnel::StreamTag tag);
  // Likewise, for any other request.
  Task<Result<http::Response>> send(http::Request request);

  // Later dials get new connections, and open streams finish on the old ones.
  void useContext(const tls::Context& context);
  // Likewise, and dials that still wait for their answer fail. Open streams go on for as long as
  // their own connections do, since that server may only have stopped announcing.
  void noteLoss(std::string why);
  // Cuts every stream, and refuses later dials. Call it while all loops still run.
  void close();

 private:
  struct Loss {
    SharedLatch happened;
    std::string why;
  };
  // One loop's. Only that loop uses the client, or destroys it.
  struct Connections {
    std::shared_ptr<http::Client> client;
    uint64_t version = 0;
    std::shared_ptr<Loss> nextLoss;
  };

  Result<Connections> ofThisLoop();
  static Task<tunnel::DialResult> failAt(Loss& loss);

  Network& network_;

  std::mutex mutex_;
  http::Endpoint endpoint_;
  uint64_t version_ = 0;  // Connections of an earlier one take no more streams.
  std::shared_ptr<Loss> nextLoss_ = std::make_shared<Loss>();
  bool isClosed_ = false;
  std::map<Loop*, Connections> byLoop_;
};

}  // namespace postern::peers
