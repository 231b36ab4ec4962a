#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/url.h"
#include "net/network.h"
#include "net/tls/connection.h"

namespace postern::http {

// An HTTPS server, and how to reach it.
struct Endpoint {
  Url url;
  tls::Context tls;
  std::string serverName;  // What its certificate must name, if not the URL's host.
  std::optional<Url> proxy;
};

struct Link {
  std::unique_ptr<tls::Connection> stream;
  HostPort local;   // This end of the TCP connection.
  HostPort remote;  // The other end: the server, or the proxy.
};

// Dials, goes through the proxy and shakes hands, offering ALPN protocols as tls::Connection does.
// One deadline covers all of it, and an error names the stage.
Task<Result<Link>> connectTo(Network& network, Endpoint endpoint, std::string protocols);

// The same without the handshake, for bytes that bring their own TLS. It has no time limit.
Task<Result<std::unique_ptr<Stream>>> dialThrough(Network& network, std::optional<Url> proxy,
                                                  HostPort server,
                                                  std::optional<uint16_t> largestSegment = {});

}  // namespace postern::http
