#pragma once

#include <memory>
#include <string>

#include "net/http/endpoint.h"

// What follows a dial: the proxy's CONNECT, and TLS.
namespace postern::http {

// What is dialled to reach the endpoint: its proxy, or else itself.
const HostPort& firstHopOf(const Endpoint& endpoint);

// As connectTo(), for a caller that dials the first hop in a way of its own.
Task<Result<Link>> connectBy(Task<Result<std::unique_ptr<Socket>>> dial, Endpoint endpoint,
                             std::string protocols);

Task<Result<std::unique_ptr<Stream>>> throughProxy(std::unique_ptr<Stream> stream, Url proxy,
                                                   HostPort target);

}  // namespace postern::http
