#pragma once

#include <optional>

#include "async/concurrency.h"
#include "podnet/messages.h"
#include "podnet/node/router.h"

// podnet/node/ is a node's side of the pod network. The Router moves its packets, and the rest sets
// the machine up as the server's assignment says.
namespace postern::podnet {

// It does nothing until a server opens a packet stream, and then outlasts each tunnel.
class PodNetwork {
 public:
  // Ends with the stream.
  Task<> serveServer(Stream& stream);

 private:
  Result<> onAssignment(std::string_view message);
  Task<> keepSetUp();
  Result<> setUp(const Assignment& assignment);
  Task<> serveDevice(Descriptor device);

  Router router_;
  std::optional<Assignment> assignment_;
  NodeStatus status_;
  bool hasDevice_ = false;
  Signal changed_;
  TaskSet running_;
};

}  // namespace postern::podnet
