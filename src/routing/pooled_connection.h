#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "net/stream.h"
#include "routing/presence.h"

// The API server keeps its connections for later requests. One that outlasts its tunnel looks
// sound, so such a request would wait for as long as the stream is kept.
namespace postern::routing {

enum class Pooling : uint8_t {
  // An upgrade, which is what resumption is for; a webhook's, whose calls have a timeout of their
  // own; or no HTTP at all.
  None,
  Plain,  // HTTP/1.1, where one request waits for one answer.
  Tls,    // It offers HTTP/2, so a write that has no answer may be part of a running download.
};

// By what the API server has written on a new connection. Nothing if that takes more bytes.
std::optional<Pooling> poolingOf(std::string_view firstBytes);

// The stream to a node, whose reads fail if it is pooled, a write has no answer, and the node stays
// away. The API server then dials again, and hears why.
std::unique_ptr<Stream> cutWhenUnanswered(std::unique_ptr<Stream> target, std::string node,
                                          std::function<Presence(const std::string&)> presenceOf);

}  // namespace postern::routing
