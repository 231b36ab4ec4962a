#include "podnet/node/lan/sockets.h"

#include <event2/event.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <new>
#include <tuple>
#include <utility>

#include "net/socket.h"
#include "net/socket_address.h"
#include "net/tcp_tuning.h"
#include "podnet/node/lan/beacon.h"

namespace postern::podnet::lan {
namespace {

bool switchOn(const Descriptor& socket, int level, int option) {
  const int on = 1;
  return ::setsockopt(socket.get(), level, option, &on, sizeof on) == 0;
}

uint32_t& scopeIn(SocketAddress& ipv6) {
  return reinterpret_cast<sockaddr_in6*>(ipv6.get())->sin6_scope_id;
}

SocketAddress addressOn(const Subnet& subnet, const Ip& ip, uint16_t port) {
  SocketAddress address = SocketAddress::of(ip, port);
  if (!ip.isV4()) scopeIn(address) = subnet.interface;
  return address;
}

Origin originAt(SocketAddress& address) {
  return {ipOf(address.get()).value(),
          address.storage.ss_family == AF_INET6 ? scopeIn(address) : 0};
}

// A datagram, with its address and room for either family's packet information.
struct Datagram {
  Datagram(SocketAddress& address, std::string& bytes)
      : part{bytes.data(), bytes.size()},
        header{.msg_name = address.get(),
               .msg_namelen = address.size,
               .msg_iov = &part,
               .msg_iovlen = 1,
               .msg_control = control.data(),
               .msg_controllen = control.size()} {}
  Datagram(const Datagram&) = delete;
  Datagram& operator=(const Datagram&) = delete;

  template <typename Info>
  void attach(int level, int type, const Info& info) {
    const cmsghdr head{.cmsg_len = CMSG_LEN(sizeof info), .cmsg_level = level, .cmsg_type = type};
    std::memcpy(control.data(), &head, sizeof head);
    std::memcpy(control.data() + CMSG_LEN(0), &info, sizeof info);
    header.msg_controllen = CMSG_SPACE(sizeof info);
  }

  // Of IPv4, whose sockets ask for nothing else.
  [[nodiscard]] uint32_t arrivalInterface() const {
    in_pktinfo info{};
    std::memcpy(&info, control.data() + CMSG_LEN(0), sizeof info);
    return static_cast<uint32_t>(info.ipi_ifindex);
  }

  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(in6_pktinfo))> control{};
  iovec part;
  msghdr header;
};

}  // namespace

Result<std::unique_ptr<BeaconSocket>> BeaconSocket::open(int family, uint16_t port) {
  const bool isV4 = family == AF_INET;
  Descriptor socket(::socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  SocketAddress any = SocketAddress::of(Ip::parse(isV4 ? "0.0.0.0" : "::").value(), port);
  const bool isSet = socket && (isV4 ? switchOn(socket, SOL_SOCKET, SO_BROADCAST) &&
                                           switchOn(socket, IPPROTO_IP, IP_PKTINFO)
                                     : switchOn(socket, IPPROTO_IPV6, IPV6_V6ONLY));
  if (!isSet || ::bind(socket.get(), any.get(), any.size) != 0)
    return fail(Fault::Unavailable, "cannot listen on UDP port {}: {}", port, describeErrno(errno));
  return std::make_unique<BeaconSocket>(std::move(socket), port);
}

BeaconSocket::BeaconSocket(Descriptor descriptor, uint16_t port)
    : descriptor_(std::move(descriptor)), port_(port) {
  const auto notify = [](int, short, void* signal) { static_cast<Signal*>(signal)->notify(); };
  event_.reset(event_new(Loop::current().base(), descriptor_.get(), EV_READ | EV_ET | EV_PERSIST,
                         notify, &readable_));
  if (!event_ || event_add(event_.get(), nullptr) != 0) throw std::bad_alloc();
}

// The source is named, since the beacon's signature covers it.
void BeaconSocket::broadcast(const Subnet& subnet, std::string beacon) const {
  const bool isV4 = subnet.ownAddress.isV4();
  const std::string_view source = subnet.ownAddress.bytes();
  SocketAddress everyone =
      addressOn(subnet, Ip::parse(isV4 ? "255.255.255.255" : "ff02::1").value(), port_);
  Datagram datagram(everyone, beacon);
  if (isV4) {
    in_pktinfo info{.ipi_ifindex = static_cast<int>(subnet.interface)};
    std::memcpy(&info.ipi_spec_dst, source.data(), sizeof info.ipi_spec_dst);
    datagram.attach(IPPROTO_IP, IP_PKTINFO, info);
  } else {
    in6_pktinfo info{.ipi6_ifindex = subnet.interface};
    std::memcpy(&info.ipi6_addr, source.data(), sizeof info.ipi6_addr);
    datagram.attach(IPPROTO_IPV6, IPV6_PKTINFO, info);
  }
  std::ignore = ::sendmsg(descriptor_.get(), &datagram.header, 0);
}

Task<BeaconSocket::Heard> BeaconSocket::receive() {
  for (;; co_await readable_.wait()) {
    if (std::optional<Heard> heard = receiveNow()) co_return *std::move(heard);
  }
}

std::optional<BeaconSocket::Heard> BeaconSocket::receiveNow() const {
  SocketAddress sender;
  std::string bytes(kLargestBeacon, '\0');
  Datagram datagram(sender, bytes);
  const ssize_t size = ::recvmsg(descriptor_.get(), &datagram.header, 0);
  if (size < 0) return std::nullopt;
  bytes.resize(static_cast<size_t>(size));
  Origin origin = originAt(sender);
  if (sender.storage.ss_family == AF_INET) origin.interface = datagram.arrivalInterface();
  return Heard{std::move(bytes), origin};
}

Result<std::unique_ptr<Stream>> dialOnLink(const Subnet& subnet, const Ip& address, uint16_t port) {
  SocketAddress own = addressOn(subnet, subnet.ownAddress, 0);
  SocketAddress other = addressOn(subnet, address, port);
  Descriptor socket(::socket(own.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket || !switchOn(socket, SOL_SOCKET, SO_DONTROUTE) ||
      ::bind(socket.get(), own.get(), own.size) != 0 ||
      (::connect(socket.get(), other.get(), other.size) != 0 && errno != EINPROGRESS)) {
    return fail(Fault::Unreachable, "{}", describeErrno(errno));
  }
  tuneForLatency(socket.get());
  return std::make_unique<Socket>(std::move(socket), Socket::Kind::Tcp);
}

std::optional<Origin> originOfCall(const Descriptor& connection) {
  SocketAddress caller;
  if (::getpeername(connection.get(), caller.get(), &caller.size) != 0) return std::nullopt;
  return originAt(caller);
}

}  // namespace postern::podnet::lan
