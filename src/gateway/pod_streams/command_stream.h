#pragma once

#include <memory>

#include "gateway/pod_streams/egress_dials.h"
#include "gateway/pod_streams/frames.h"

namespace postern::gateway::pod_streams {

// Wraps the connection to the API server of an `exec` or `attach`, to make up for two things.
//
// Clients take a missing exit status for success. So if none comes, this sends a failure. With
// `dials`, it also replaces a success that the API server made up after one of them was cut.
//
// Each hop closes its socket when the command ends, and a client's ping would then reset it and
// discard the output that it still holds. So while output flows, this answers pings itself. It
// answers a WebSocket's other pings too, or kubectl would give up on a node in an outage.
std::unique_ptr<Stream> wrapCommandStream(std::unique_ptr<Stream> upstream, Framing framing,
                                          std::unique_ptr<EgressDials::Candidates> dials = {});

}  // namespace postern::gateway::pod_streams
