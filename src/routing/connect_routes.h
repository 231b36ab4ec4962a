#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "auth/router.h"
#include "routing/dial_dispatcher.h"

namespace postern::routing {

// In the answer to a CONNECT on the TLS port: the node, if the stream is resumable.
constexpr std::string_view kResumesToHeader = "postern-resumes-to";

// What a CONNECT to that host's port 0 is told.
std::string refusalOfPortZero(const std::string& host);

// CONNECT: to a target, to a node's host checks, and as another server relays it. Each answers 200
// only once the far end has connected, and may be served on any loop. The dispatcher must outlive
// them.
std::vector<auth::Route> connectRoutes(DialDispatcher& dispatcher);

}  // namespace postern::routing
