#include "net/socket_address.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>

namespace postern {
namespace {

HostPort nameOf(int socket, int (*query)(int, sockaddr*, socklen_t*)) {
  SocketAddress address;
  if (query(socket, address.get(), &address.size) != 0) return {};
  const auto ip = ipOf(address.get());
  if (!ip) return {};
  // The port has the same place in both families.
  return {ip->text(), ntohs(reinterpret_cast<const sockaddr_in*>(address.get())->sin_port)};
}

}  // namespace

SocketAddress SocketAddress::of(const Ip& ip, uint16_t port) {
  SocketAddress address;
  if (ip.isV4()) {
    auto* v4 = reinterpret_cast<sockaddr_in*>(address.get());
    v4->sin_family = AF_INET;
    v4->sin_port = htons(port);
    std::memcpy(&v4->sin_addr, ip.bytes().data(), ip.bytes().size());
    address.size = sizeof(*v4);
  } else {
    auto* v6 = reinterpret_cast<sockaddr_in6*>(address.get());
    v6->sin6_family = AF_INET6;
    v6->sin6_port = htons(port);
    std::memcpy(&v6->sin6_addr, ip.bytes().data(), ip.bytes().size());
    address.size = sizeof(*v6);
  }
  return address;
}

Result<SocketAddress> SocketAddress::ofPath(const std::string& path) {
  SocketAddress address;
  auto* local = reinterpret_cast<sockaddr_un*>(address.get());
  if (path.size() >= sizeof(local->sun_path)) {
    return fail(Fault::Invalid, "the socket path {} is longer than the {} bytes that Linux allows",
                path, sizeof(local->sun_path) - 1);
  }
  local->sun_family = AF_UNIX;
  std::ranges::copy(path, std::begin(local->sun_path));
  address.size = sizeof(*local);
  return address;
}

std::optional<Ip> ipOf(const sockaddr* address) {
  const auto from = [](const auto& field) {
    return Ip::fromBytes({reinterpret_cast<const char*>(&field), sizeof(field)});
  };
  switch (address != nullptr ? address->sa_family : AF_UNSPEC) {
    case AF_INET: return from(reinterpret_cast<const sockaddr_in*>(address)->sin_addr);
    case AF_INET6: return from(reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
    default: return std::nullopt;
  }
}

HostPort localAddressOf(int socket) { return nameOf(socket, ::getsockname); }
HostPort peerAddressOf(int socket) { return nameOf(socket, ::getpeername); }

std::vector<Ip> interfaceAddresses() {
  std::vector<Ip> addresses;
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return addresses;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const auto ip = ipOf(entry->ifa_addr);
    if (ip && !ip->isMachineLocal() && (entry->ifa_flags & IFF_UP) != 0) addresses.push_back(*ip);
  }
  freeifaddrs(list);
  return addresses;
}

}  // namespace postern
