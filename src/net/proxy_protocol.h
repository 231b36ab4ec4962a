#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "base/address.h"
#include "net/stream.h"

// HAProxy's PROXY protocol, versions 1 and 2, with which a balancer says whose connection it
// carries. No TLS record starts as either version does, so a header can be told from its absence.
namespace postern::proxy_protocol {

struct Header {
  size_t size = 0;  // Zero if the input starts with none.
  // Nothing for the balancer's own connection, such as a health check.
  std::optional<HostPort> client;
};

// Nothing if more input is needed, which is never past 65,551 bytes.
Result<std::optional<Header>> parse(std::string_view input);

struct Connection {
  std::unique_ptr<Stream> stream;  // From after the header.
  std::optional<HostPort> client;
};

// Reads the header, if the stream starts with one. Fault::Forbidden if one is sent that is not
// trusted, and Fault::Invalid if it is malformed.
Task<Result<Connection>> accept(std::unique_ptr<Stream> stream, bool isTrusted);

}  // namespace postern::proxy_protocol
