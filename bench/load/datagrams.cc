#include "datagrams.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <utility>
#include <vector>

namespace postern::load {
namespace {

constexpr unsigned kDatagramsPerCall = 64;
// So that few are lost while the client waits for a core.
constexpr int kDatagramBuffer = 4 << 20;
// The sender stops this long after the window, should the end of the stream be lost in its flood.
constexpr std::chrono::seconds kSprayOvertime{2};

// Nobody reads the contents, so all share one buffer.
struct DatagramBatch {
  explicit DatagramBatch(size_t size) : bytes(size) {
    for (mmsghdr& message : messages) {
      message.msg_hdr.msg_iov = &part;
      message.msg_hdr.msg_iovlen = 1;
    }
  }
  DatagramBatch(const DatagramBatch&) = delete;
  DatagramBatch& operator=(const DatagramBatch&) = delete;

  std::vector<std::byte> bytes;
  iovec part{.iov_base = bytes.data(), .iov_len = bytes.size()};
  std::array<mmsghdr, kDatagramsPerCall> messages{};
};

// `ask` is getsockname or getpeername.
sockaddr_in addressOf(const Socket& socket, decltype(getsockname)& ask) {
  sockaddr_in address{};
  socklen_t size = sizeof(address);
  if (ask(socket.descriptor(), reinterpret_cast<sockaddr*>(&address), &size) != 0 ||
      address.sin_family != AF_INET) {
    throw std::runtime_error("datagrams need a stream that is straight TCP over IPv4");
  }
  return address;
}

// `attach` is bind or connect.
Socket openUdp(sockaddr_in address, uint16_t port, decltype(connect)& attach) {
  address.sin_port = htons(port);
  Descriptor fd(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (fd.get() < 0 ||
      setsockopt(fd.get(), SOL_SOCKET, SO_RCVBUF, &kDatagramBuffer, sizeof(kDatagramBuffer)) != 0 ||
      attach(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    throwErrno("open a UDP socket");
  }
  return Socket(std::move(fd));
}

// Takes at least one.
double countUntil(const Socket& socket, size_t size, Clock::time_point deadline) {
  DatagramBatch batch(size);
  double total = 0;
  do {
    const int count = recvmmsg(socket.descriptor(), batch.messages.data(), kDatagramsPerCall,
                               MSG_WAITFORONE, nullptr);
    if (count < 0) throwErrno("receive datagrams");
    total += count;
  } while (Clock::now() < deadline);
  return total;
}

}  // namespace

double datagramRate(const Route& route, Window window, uint16_t size) {
  const Socket stream = route.open({.service = Service::Sprayer, .window = window});
  const Socket socket = openUdp(addressOf(stream, getsockname), 0, bind);
  socket.setPatience(route.patience);
  stream.send<uint16_t>(ntohs(addressOf(socket, getsockname).sin_port));
  stream.send(size);

  countUntil(socket, size, Clock::now() + window.warmup);
  const auto start = Clock::now();
  const double count = countUntil(socket, size, start + window.length);
  return count / std::chrono::duration<double>(Clock::now() - start).count();
}

void sprayDatagrams(const Socket& stream, Window window) {
  const Socket socket =
      openUdp(addressOf(stream, getpeername), stream.receive<uint16_t>(), connect);
  const auto deadline = Clock::now() + window.warmup + window.length + kSprayOvertime;
  DatagramBatch batch(stream.receive<uint16_t>());
  while (Clock::now() < deadline && !stream.awaitInput(Clock::now())) {
    if (sendmmsg(socket.descriptor(), batch.messages.data(), kDatagramsPerCall, 0) < 0)
      throwErrno("send datagrams");
  }
}

}  // namespace postern::load
