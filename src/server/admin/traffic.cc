#include "server/admin/traffic.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "async/loop.h"
#include "base/address.h"
#include "base/descriptor.h"

namespace postern::admin {
namespace {

constexpr uint32_t kEstablishedOnly = 1U << 1;
constexpr int kLargestErrno = 4095;
constexpr size_t kLargestDiagBatch = size_t{32} * 1024;

// An older kernel's structures are shorter; the rest then reads as zero.
template <typename T>
T structIn(std::string_view bytes) {
  T value{};
  std::memcpy(&value, bytes.data(), std::min(sizeof value, bytes.size()));
  return value;
}

std::string_view afterAligned(std::string_view bytes, size_t length) {
  return bytes.substr(std::min(bytes.size(), (length + 3) & ~size_t{3}));
}

void noteConnection(TrafficByPeer& all, std::string_view message) {
  const auto head = structIn<inet_diag_msg>(message);
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (::inet_ntop(head.idiag_family, head.id.idiag_dst, text.data(), text.size()) == nullptr)
    return;
  std::string_view host = text.data();
  if (host.starts_with("::ffff:") && host.contains('.')) host.remove_prefix(7);

  for (auto rest = afterAligned(message, sizeof head); rest.size() >= sizeof(nlattr);) {
    const auto attribute = structIn<nlattr>(rest);
    if (attribute.nla_len < sizeof attribute) return;
    if (attribute.nla_type == INET_DIAG_INFO) {
      const auto info =
          structIn<tcp_info>(rest.substr(sizeof attribute, attribute.nla_len - sizeof attribute));
      const auto [place, isNew] =
          all.try_emplace(HostPort{std::string(host), ntohs(head.id.idiag_dport)}.text(),
                          Traffic{info.tcpi_bytes_acked, info.tcpi_bytes_received});
      if (!isNew) place->second.reset();
    }
    rest = afterAligned(rest, attribute.nla_len);
  }
}

Task<Result<>> measureFamily(TrafficByPeer& all, uint8_t family) {
  const int fd = ::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
  if (fd < 0) co_return fail(Fault::Internal, "{}", describeErrno(errno));
  const Descriptor owner(fd);
  struct {
    nlmsghdr head;
    inet_diag_req_v2 body;
  } const request{{.nlmsg_len = sizeof(nlmsghdr) + sizeof(inet_diag_req_v2),
                   .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                   .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
                  {.sdiag_family = family,
                   .sdiag_protocol = IPPROTO_TCP,
                   .idiag_ext = 1U << (INET_DIAG_INFO - 1),
                   .idiag_states = kEstablishedOnly}};
  if (::send(fd, &request, sizeof request, 0) < 0)
    co_return fail(Fault::Internal, "{}", describeErrno(errno));

  // The kernel makes each batch as it is read, so a read never has to wait.
  std::string batch(kLargestDiagBatch, '\0');
  for (;; co_await Loop::current().nextTurn()) {
    const ssize_t size = ::recv(fd, batch.data(), batch.size(), 0);
    if (size <= 0) co_return fail(Fault::Internal, "{}", describeErrno(errno));
    CO_TRY_ASSIGN(const bool hasEnded, noteBatch(all, {batch.data(), static_cast<size_t>(size)}));
    if (hasEnded) co_return {};
  }
}

}  // namespace

Result<bool> noteBatch(TrafficByPeer& all, std::string_view batch) {
  while (batch.size() >= sizeof(nlmsghdr)) {
    const auto head = structIn<nlmsghdr>(batch);
    if (head.nlmsg_type == NLMSG_DONE || head.nlmsg_len < sizeof head) return true;
    const std::string_view body = batch.substr(sizeof head, head.nlmsg_len - sizeof head);
    if (head.nlmsg_type == NLMSG_ERROR) {
      const int negated = std::clamp(structIn<int>(body), -kLargestErrno, 0);
      return fail(Fault::Internal, "{}", describeErrno(-negated));
    }
    noteConnection(all, body);
    batch = afterAligned(batch, head.nlmsg_len);
  }
  return false;
}

Task<Result<TrafficByPeer>> measureTraffic() {
  TrafficByPeer all;
  const Result<> overIpv4 = co_await measureFamily(all, AF_INET);
  const Result<> overIpv6 = co_await measureFamily(all, AF_INET6);
  if (overIpv4 || overIpv6) co_return all;
  co_return overIpv4.error().within("asking the kernel for its TCP connections");
}

}  // namespace postern::admin
