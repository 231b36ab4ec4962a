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

Task<Result<std::shared_ptr<const TunnelTraffic>>> TunnelTraffic::measure(
    const routing::Directory& directory, std::shared_ptr<const TunnelTraffic> before) {
  const auto now = std::make_shared<TunnelTraffic>();
  CO_TRY_ASSIGN(now->byPeer, co_await measureTraffic());
  now->measured = Clock::now();
  if (before) now->total = before->total;
  const auto add = [&](const std::string& /*node*/, const tunnel::Tunnel& one) {
    ++now->tunnels;
    if (!before || one.opened() > before->measured) return;
    const std::string peer = (one.balancer ? *one.balancer : one.from()).text();
    const std::optional<Traffic> earlier = before->of(peer);
    const std::optional<Traffic> later = now->of(peer);
    if (!earlier || !later || later->sent < earlier->sent || later->received < earlier->received)
      return;
    now->total.sent += later->sent - earlier->sent;
    now->total.received += later->received - earlier->received;
  };
  co_await directory.agents.walk(add);
  co_await directory.ssh.walk(add);
  for (const auto& [id, connections] : directory.konnectivity.all()) {
    for (const routing::KonnectivityAgent& agent : connections) add(id, *agent.tunnel);
  }
  co_return now;
}

std::optional<Traffic> TunnelTraffic::of(const std::string& peer) const {
  const auto found = byPeer.find(peer);
  return found != byPeer.end() ? found->second : std::nullopt;
}

}  // namespace postern::admin
