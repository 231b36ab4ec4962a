#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "kube/request_info.h"
#include "net/batched_stream.h"
#include "net/http/http2_session.h"
#include "net/stream.h"

// A channel is a stream of the tunnel that holds an HTTP/2 connection, with the agent as its
// client. What both ends agree on. docs/reference/protocol.md describes it.
namespace postern::api_cache {

enum class Mode : uint8_t { Off, Memory, Disk };
std::string_view nameOf(Mode mode);
std::optional<Mode> modeNamed(std::string_view name);

// On its Node, for the server's --offline-grace. Its value is the mode.
constexpr std::string_view kCacheLabel = "postern/api-cache";

// In the agent's answer to the opening of a channel.
constexpr std::string_view kModeHeader = "postern-cache";
// The number under which a request's credentials were stored. With none, it is the kubelet's.
constexpr std::string_view kCallerHeader = "postern-caller";
constexpr std::string_view kCallersPath = "/postern/v1/callers/";
constexpr size_t kCallersKept = 256;
constexpr size_t kLargestCredentials = 8192;
// A request's lists the items that the node has, and an answer's says that its body is a delta.
constexpr std::string_view kDeltaHeader = "postern-delta";

// The tunnel's pings do for the channels.
constexpr http::Http2Limits kChannelLimits{.streams = 2000,
                                           .firstWindow = 128 * 1024,
                                           .pingInterval = 24h,
                                           .silence = 365 * 24h,
                                           .idleness = 0s,
                                           .trustResets = true,
                                           .largestHead = 256 * 1024,
                                           .averageHead = 1024};

// Sizes would give away a secret that shares a compressor with text that others can write. So only
// what is known to hold none is compressed, and the rest takes the private channel.
bool mayBeCompressed(const kube::RequestInfo& info);

enum class End : uint8_t { Agent, Server };
// The channels of a node with no cache cost its server less memory. The stream must outlive these.
std::unique_ptr<Stream> compressedChannel(Stream& stream, End end, Mode mode, const Flush& flush);
std::unique_ptr<Stream> privateChannel(Stream& stream, const Flush& flush);

}  // namespace postern::api_cache
