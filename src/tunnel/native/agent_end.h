#pragma once

#include <functional>
#include <memory>

#include "tunnel/dialer.h"
#include "tunnel/native/protocol.h"
#include "tunnel/native/resumption/agent_streams.h"

namespace postern::tunnel::native {

// In place of the id of a stream to resume, it asks whether the agent still uses this tunnel. As a
// resumption, the question crosses relays and goes to one tunnel, whatever the routes are.
constexpr std::string_view kInUseQuestion = "in-use";

// What an agent does for the server.
struct AgentCallbacks {
  std::function<void(Hello)> greeted;
  // An error ends that stream alone, and its message goes to the caller.
  DialFunction dial;
  // Shared by all its tunnels. With none, it tells the server that it resumes no streams.
  AgentStreams* streams = nullptr;
  // When it opens, the tunnel ends in good order.
  Latch* closing = nullptr;
  // False once the agent is stopping, or looks for another server.
  std::function<bool()> isInUse = [] { return true; };
  // The link has stopped answering while the tunnel has streams, or answers again.
  std::function<void(bool isStalled)> stalled = [](bool) {};
  // Once it opens, the tunnel ends with its last stream.
  Latch* replaced = nullptr;
  // Serves the stream of the pod network, if the server opens one.
  std::function<Task<>(Stream&)> carryPackets;
  // Likewise for each channel to the API, with what to say as it opens.
  std::function<Task<>(Stream&, bool isPrivate)> carryChannel;
  http::Headers channelHead;
};

// Serves the agent's end of a tunnel until it ends, and says why it did.
Task<Error> serveAgentEnd(std::unique_ptr<Stream> connection, AgentCallbacks callbacks,
                          http::Http2Limits limits = kLimits);

}  // namespace postern::tunnel::native
