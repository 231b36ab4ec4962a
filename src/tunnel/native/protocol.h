#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "net/http/http2_session.h"
#include "net/pki/certificate.h"
#include "tunnel/dialer.h"
#include "tunnel/egress_mode.h"
#include "tunnel/native/resumption/server_run.h"

// tunnel/native/ is the protocol of Postern's own agent: HTTP/2 with the roles reversed, so that
// the server opens streams on a connection that the agent dialled. Each dial is a CONNECT, and so
// has its own flow control, half-close and reset.
//
// What both ends of the native tunnel agree on. docs/reference/protocol.md describes it.
namespace postern::tunnel::native {

constexpr std::string_view kAlpnName = "postern-tunnel/1";
constexpr std::string_view kHelloPath = "/v1/hello";
constexpr std::string_view kPacketsPath = "/v1/packets";
constexpr std::string_view kChannelPath = "/v1/api";
constexpr std::string_view kPrivateChannelPath = "/v1/api/private";
constexpr size_t kLargestMessage = size_t{16} * 1024;

constexpr http::Http2Limits kLimits{.streams = kMostStreams,
                                    .firstWindow = 64 * 1024,
                                    .largestWindow = 16 * 1024 * 1024,
                                    .windowBudget = 32 * 1024 * 1024,
                                    .extraPings = 3,
                                    .pingInterval = 10s,
                                    .quiet = 15s,
                                    .silence = kLongestSilence,
                                    .idleness = 0s,
                                    .trustResets = true,
                                    .compressHeaders = false,
                                    .largestHead = http::kSmallMessage,
                                    .averageHead = 1024};

// Later than the agent, so that only that end pings an idle tunnel.
constexpr http::Http2Limits kServersLimits = [] {
  http::Http2Limits limits = kLimits;
  limits.quiet = 18s;
  return limits;
}();

// Every server's certificate has this name, and no node's may.
constexpr std::string_view kNameOfAnyServer = "kubernetes.default.svc";

// The server's first request, which tells the agent that it is accepted.
struct Hello {
  static Result<Hello> decode(std::string_view text);
  [[nodiscard]] std::string encode() const;

  EgressMode mode = EgressMode::Agent;
  bool hasKubernetes = false;
  std::string egressLabel;
  std::vector<Cidr> podRanges;
  std::vector<HostPort> servers;
  std::string authorities;
  bool isDraining = false;
  std::vector<ServerRun> runs;
  bool hasPodNetwork = false;
  bool hasChannels = false;  // For the API.
};

// For the hello.
std::string digestOf(const pki::Chain& serverAuthorities, const pki::Chain& clientAuthorities);

constexpr Duration kLongestResumeTimeout = 24h;

// A CONNECT's headers for a resumable stream.
StreamTag tagIn(const http::Headers& headers);
void addTag(http::Headers& headers, const StreamTag& tag);

}  // namespace postern::tunnel::native
