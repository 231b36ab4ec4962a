#include "server/admin/traffic.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>

#include <array>
#include <functional>

#include "async/loop.h"
#include "base/address.h"
#include "net/netlink.h"

namespace postern::admin {
namespace {

constexpr uint32_t kEstablishedOnly = 1U << 1;

void noteConnection(TrafficByPeer& all, std::string_view message) {
  const auto head = netlink::structIn<inet_diag_msg>(message);
  const std::string_view counters = netlink::attributeIn(message, INET_DIAG_INFO, sizeof head);
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (counters.empty() ||
      ::inet_ntop(head.idiag_family, head.id.idiag_dst, text.data(), text.size()) == nullptr) {
    return;
  }
  std::string_view host = text.data();
  if (host.starts_with("::ffff:") && host.contains('.')) host.remove_prefix(7);

  const auto info = netlink::structIn<tcp_info>(counters);
  const auto [place, isNew] =
      all.try_emplace(HostPort{std::string(host), ntohs(head.id.idiag_dport)}.text(),
                      Traffic{info.tcpi_bytes_acked, info.tcpi_bytes_received});
  if (!isNew) place->second.reset();
}

Task<Result<>> measureFamily(TrafficByPeer& all, uint8_t family) {
  const inet_diag_req_v2 request{.sdiag_family = family,
                                 .sdiag_protocol = IPPROTO_TCP,
                                 .idiag_ext = 1U << (INET_DIAG_INFO - 1),
                                 .idiag_states = kEstablishedOnly};
  CO_TRY_ASSIGN(netlink::Answer answer, netlink::Answer::to(NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY,
                                                            NLM_F_DUMP, netlink::bytesOf(request)));
  for (;; co_await Loop::current().nextTurn()) {
    CO_TRY_ASSIGN(const bool hasEnded,
                  answer.readBatch(std::bind_front(noteConnection, std::ref(all))));
    if (hasEnded) co_return {};
  }
}

}  // namespace

Task<Result<TrafficByPeer>> measureTraffic() {
  TrafficByPeer all;
  const Result<> overIpv4 = co_await measureFamily(all, AF_INET);
  const Result<> overIpv6 = co_await measureFamily(all, AF_INET6);
  if (overIpv4 || overIpv6) co_return all;
  co_return overIpv4.error().within("asking the kernel for its TCP connections");
}

}  // namespace postern::admin
