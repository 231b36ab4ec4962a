#include "nodes/approval/host/pod_network.h"

#include <arpa/nameser.h>
#include <ifaddrs.h>
#include <resolv.h>
#include <sys/socket.h>
#include <sys/time.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <vector>

#include "base/address.h"
#include "base/descriptor.h"
#include "base/text.h"
#include "net/socket_address.h"
#include "podnet/node/tun_device.h"

namespace postern::host {
namespace {

using podnet::TunDevice;

constexpr uint16_t kDiscardPort = 9;
// Time for a lost SYN to be sent twice more.
constexpr int kSecondsForSyn = 5;
constexpr int kSecondsForDnsAnswer = 2;
constexpr int kDnsAttempts = 3;

Result<std::vector<Ip>> ownPodNetworkAddresses() {
  ifaddrs* list = nullptr;
  if (::getifaddrs(&list) != 0) return fail(Fault::Internal, "{}", describeErrno(errno));
  std::vector<Ip> addresses;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const auto ip = ipOf(entry->ifa_addr);
    if (ip && entry->ifa_name == TunDevice::kName) addresses.push_back(*ip);
  }
  ::freeifaddrs(list);
  if (!addresses.empty()) return addresses;
  return fail(Fault::Conflict, "this machine has no address on {}", TunDevice::kName);
}

Result<Ip> parseProbed(const std::string& text) {
  const auto address = Ip::parse(text);
  if (address && !address->isMachineLocal()) return *address;
  return fail(Fault::Invalid, "\"{}\" is not an address in a cluster", printable(text, 80));
}

// Gives errno, or zero. Each later call on the socket has the same time.
int connectWithin(int seconds, Descriptor& socket, int type, const Ip& address, uint16_t port) {
  SocketAddress target = SocketAddress::of(address, port);
  socket = Descriptor(::socket(target.storage.ss_family, type | SOCK_CLOEXEC, 0));
  if (!socket) return errno;
  const timeval limit{.tv_sec = seconds};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
    if (::setsockopt(socket.get(), SOL_SOCKET, option, &limit, sizeof(limit)) != 0) return errno;
  return ::connect(socket.get(), target.get(), target.size) == 0 ? 0 : errno;
}

// The answer's response code.
Result<unsigned> askResolver(const Ip& resolver, const std::string& name) {
  std::array<unsigned char, NS_PACKETSZ> query{};
  const int size = ::res_mkquery(ns_o_query, name.c_str(), ns_c_in, ns_t_a, nullptr, 0, nullptr,
                                 query.data(), query.size());
  if (size < 0) return fail(Fault::Invalid, "it is not a DNS name");
  Descriptor socket;
  int code = connectWithin(kSecondsForDnsAnswer, socket, SOCK_DGRAM, resolver, NS_DEFAULTPORT);
  if (code != 0) return fail(Fault::Unreachable, "{}", describeErrno(code));
  HEADER answer{};
  if (::send(socket.get(), query.data(), static_cast<size_t>(size), 0) < 0 ||
      ::recv(socket.get(), &answer, sizeof(answer), 0) < 0) {
    code = errno;
    if (code == EAGAIN) return fail(Fault::Timeout, "no answer came");
    return fail(Fault::Unreachable, "{}", describeErrno(code));
  }
  if (answer.qr == 0) return fail(Fault::Broken, "what came is no DNS answer");
  return unsigned{answer.rcode};
}

}  // namespace

Result<std::string> checkPacketsTo(const std::string& address, bool isDnsPod) {
  TRY_ASSIGN(const Ip target, parseProbed(address));
  TRY_ASSIGN(const std::vector<Ip> own, ownPodNetworkAddresses());
  // A datagram socket finds its route, and sends nothing.
  Descriptor socket;
  if (connectWithin(kSecondsForSyn, socket, SOCK_DGRAM, target, kDiscardPort) != 0 ||
      std::ranges::count(own, localAddressOf(socket.get()).ip()) == 0) {
    return fail(Fault::Conflict, "the route to {} does not lead into {}", address,
                TunDevice::kName);
  }
  // Unlike ping it needs no privilege, and a reset is as good an answer as any.
  const int code = connectWithin(kSecondsForSyn, socket, SOCK_STREAM, target,
                                 isDnsPod ? NS_DEFAULTPORT : kDiscardPort);
  if (code == 0 || code == ECONNREFUSED) return address + " answers";
  if (code == EINPROGRESS) return fail(Fault::Timeout, "{} does not answer", address);
  return fail(Fault::Unreachable, "{}: {}", address, describeErrno(code));
}

Result<std::string> checkClusterDns(const std::string& address, const std::string& domain) {
  TRY_ASSIGN(const Ip resolver, parseProbed(address));
  TRY(ownPodNetworkAddresses());
  const std::string name = "kubernetes.default.svc." + domain;
  if (!isDnsName(name)) return fail(Fault::Invalid, "the cluster's domain is not a DNS name");
  Result<unsigned> code = askResolver(resolver, name);
  for (int tried = 1; tried < kDnsAttempts && !code && code.error().fault == Fault::Timeout;
       ++tried)
    code = askResolver(resolver, name);
  if (!code) return code.error().within("asking {} for {}", address, name);
  if (*code == ns_r_noerror) return fmt::format("{} knows {}", address, name);
  if (*code == ns_r_nxdomain) return fail(Fault::NotFound, "{} has no name {}", address, name);
  return fail(Fault::Unavailable, "{} could not look {} up (response code {})", address, name,
              *code);
}

}  // namespace postern::host
