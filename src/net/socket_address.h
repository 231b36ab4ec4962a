#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/address.h"
#include "base/error.h"

namespace postern {

// An address as system calls take it.
struct SocketAddress {
  static SocketAddress of(const Ip& ip, uint16_t port);
  static Result<SocketAddress> ofPath(const std::string& path);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  sockaddr_storage storage{};
  socklen_t size = sizeof(storage);
};

std::optional<Ip> ipOf(const sockaddr* address);

// With an empty host for a Unix socket.
HostPort localAddressOf(int socket);
HostPort peerAddressOf(int socket);

// The addresses of this machine's interfaces that other machines could use.
std::vector<Ip> interfaceAddresses();

}  // namespace postern
