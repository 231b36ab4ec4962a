#include "net/tcp_tuning.h"

#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace postern {
namespace {

constexpr int kLeastUnsent = 16 * 1024;
constexpr int kMostUnsent = 1024 * 1024;

template <typename T>
void setOption(int socket, int level, int name, const T& value) {
  ::setsockopt(socket, level, name, &value, sizeof(value));
}

// Zeros, if the socket is not TCP's.
tcp_info infoOf(int socket) {
  tcp_info info{};
  socklen_t size = sizeof(info);
  ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info;
}

}  // namespace

void tuneForLatency(int socket) {
  setOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  setOption(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, kLeastUnsent);
}

void limitSegments(int socket, int largest) { setOption(socket, IPPROTO_TCP, TCP_MAXSEG, largest); }

void setReadMark(int socket, int bytes) { setOption(socket, SOL_SOCKET, SO_RCVLOWAT, bytes); }

void keepAlive(int socket) {
  setOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  setOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, 30);
  setOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, 10);
  setOption(socket, IPPROTO_TCP, TCP_KEEPCNT, 4);
}

void probeOften(int socket) {
  setOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  setOption(socket, IPPROTO_TCP, TCP_KEEPCNT, 30);
  setOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
  setOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, 2);
}

bool goesUnanswered(int socket) {
  const tcp_info info = infoOf(socket);
  return info.tcpi_retransmits >= 2 || info.tcpi_probes >= 2;
}

void fitQueueToLink(int socket) {
  constexpr uint64_t kQueuedMicros = 5000;
  const tcp_info info = infoOf(socket);
  // A window's worth leaves in each round trip.
  const uint64_t window = uint64_t{info.tcpi_snd_cwnd} * info.tcpi_snd_mss;
  const uint64_t unsent =
      info.tcpi_rtt > kQueuedMicros ? window * kQueuedMicros / info.tcpi_rtt : 0;
  setOption(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT,
            static_cast<int>(std::clamp<uint64_t>(unsent, kLeastUnsent, kMostUnsent)));
}

bool isSendBufferNearlyFull(int socket) {
  std::array<uint32_t, SK_MEMINFO_VARS> memory{};
  socklen_t size = sizeof(memory);
  ::getsockopt(socket, SOL_SOCKET, SO_MEMINFO, memory.data(), &size);
  return memory[SK_MEMINFO_WMEM_QUEUED] > memory[SK_MEMINFO_SNDBUF] / 3 * 2;
}

bool hasUnacknowledged(int socket) {
  int bytes = 0;
  return ::ioctl(socket, SIOCOUTQ, &bytes) == 0 && bytes > 0;
}

uint64_t ipBytesOf(int socket) {
  constexpr uint64_t kHeaders = 52;
  const tcp_info info = infoOf(socket);
  return info.tcpi_bytes_sent + info.tcpi_bytes_received +
         kHeaders * (uint64_t{info.tcpi_segs_in} + info.tcpi_segs_out);
}

Duration timeSinceInput(int socket) {
  return std::chrono::milliseconds(infoOf(socket).tcpi_last_data_recv);
}

size_t backlogOf(int listener) { return infoOf(listener).tcpi_unacked; }

void resetOnClose(int socket, bool resets) {
  setOption(socket, SOL_SOCKET, SO_LINGER, linger{.l_onoff = resets ? 1 : 0, .l_linger = 0});
}

}  // namespace postern
