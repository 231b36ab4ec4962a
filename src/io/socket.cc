#include "io/socket.h"

#include <event2/event.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>

#include "io/socket_address.h"

namespace postern {
namespace {

// What the kernel may hold unsent. Whatever waits there is ahead of the next keystroke, and
// hides a stalled reader from the flow control above.
constexpr int kUnsentLimit = 32 * 1024;

template <typename T>
void setOption(int fd, int level, int name, const T& value) {
  ::setsockopt(fd, level, name, &value, sizeof(value));
}

void tuneTcp(int fd) {
  setOption(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  setOption(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, kUnsentLimit);
  // Finds, in about a minute, a peer that vanished while its stream was silent.
  setOption(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  setOption(fd, IPPROTO_TCP, TCP_KEEPIDLE, 30);
  setOption(fd, IPPROTO_TCP, TCP_KEEPINTVL, 10);
  setOption(fd, IPPROTO_TCP, TCP_KEEPCNT, 4);
}

}  // namespace

Socket::Socket(Descriptor descriptor, Kind kind) : descriptor_(std::move(descriptor)), kind_(kind) {
  if (kind_ == Kind::Tcp) tuneTcp(descriptor_.get());
  const auto callback = [](int, short what, void* self) {
    static_cast<Socket*>(self)->onEdge(what);
  };
  event_.reset(event_new(Loop::current().base(), descriptor_.get(),
                         EV_READ | EV_WRITE | EV_ET | EV_PERSIST, callback, this));
  if (event_add(event_.get(), nullptr) != 0) failure_ = ENOMEM;
}

Socket::~Socket() {
  if (kind_ == Kind::Tcp && !writeClosed_) {
    setOption(descriptor_.get(), SOL_SOCKET, SO_LINGER, linger{.l_onoff = 1, .l_linger = 0});
  }
}

Task<Result<std::unique_ptr<Socket>>> Socket::connect(Ip ip, uint16_t port) {
  const auto refused = [&](int code) {
    return fail(Fault::Unreachable, "dial {}: {}", HostPort{ip.text(), port}.text(),
                describeErrno(code));
  };
  SocketAddress address = SocketAddress::of(ip, port);
  Descriptor descriptor(
      ::socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int fd = descriptor.get();
  if (fd < 0 || (::connect(fd, address.get(), address.size) != 0 && errno != EINPROGRESS)) {
    co_return refused(errno);
  }
  auto socket = std::make_unique<Socket>(std::move(descriptor), Kind::Tcp);
  socket->mayRead_ = false;

  short state = 0;
  while ((state = socket->pollNow(POLLOUT)) == 0) co_await socket->writable_.wait();
  if (state == POLLOUT) co_return socket;
  int code = 0;
  socklen_t size = sizeof(code);
  ::getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &size);
  // A peer that accepted, answered and reset at once did connect, and its answer can be read.
  if (code != ECONNRESET && code != EPIPE) co_return refused(code);
  socket->failure_ = code;
  co_return socket;
}

Task<Result<Bytes>> Socket::read() {
  // A socket that is always readable would otherwise keep the loop to itself.
  if (readThisTurn_ >= Bytes::kBatch) {
    co_await Loop::current().nextTurn();
    readThisTurn_ = 0;
  }
  for (;;) {
    while (!mayRead_ && failure_ == 0) co_await readable_.wait();
    Bytes bytes = Bytes::withCapacity(Bytes::kBatch);
    const ssize_t count = ::recv(descriptor_.get(), bytes.room().data(), Bytes::kBatch, 0);
    if (count > 0) {
      bytes.commit(static_cast<size_t>(count));
      bytes.shrink();
      // Small reads are charged extra, so that a flood of them yields too.
      readThisTurn_ += std::max(bytes.size(), Bytes::kBatch / 16);
      co_return bytes;
    }
    if (count < 0 && errno != EAGAIN) co_return broke(errno);
    // EPIPE follows a peer's orderly close, so its input was whole.
    if (failure_ != 0 && (count < 0 || failure_ != EPIPE)) co_return broke(failure_);
    if (count == 0) co_return Bytes();
    mayRead_ = false;
    readThisTurn_ = 0;
  }
}

Task<Result<>> Socket::write(Bytes bytes) {
  while (!bytes.empty()) {
    if (failure_ != 0) co_return broke(failure_);
    const ssize_t count =
        ::send(descriptor_.get(), bytes.view().data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.consume(static_cast<size_t>(count));
    } else if (errno == EAGAIN) {
      co_await writable_.wait();
    } else {
      co_return broke(errno);
    }
  }
  co_return {};
}

Task<Result<>> Socket::closeWrite() {
  writeClosed_ = true;
  if (::shutdown(descriptor_.get(), SHUT_WR) == 0) co_return {};
  co_return fail(Fault::Broken, "connection closed by peer");
}

Task<Error> Socket::untilUnwritable() {
  while (failure_ == 0 && pollNow(0) == 0) co_await suspect_.wait();
  co_return Error{Fault::Broken, "connection closed by peer"};
}

HostPort Socket::localAddress() const { return localAddressOf(descriptor_.get()); }
HostPort Socket::peerAddress() const { return peerAddressOf(descriptor_.get()); }

void Socket::onEdge(short what) {
  // libevent reports an error or a hang-up as both readable and writable.
  if ((what & EV_READ) != 0) {
    if ((what & EV_WRITE) != 0) suspect_.notify();
    mayRead_ = true;
    readable_.notify();
  }
  if ((what & EV_WRITE) != 0) writable_.notify();
}

std::unexpected<Error> Socket::broke(int code) {
  if (failure_ == 0) failure_ = code;
  readable_.notify();
  writable_.notify();
  suspect_.notify();
  return fail(Fault::Broken, "{}", describeErrno(failure_));
}

short Socket::pollNow(short events) const {
  pollfd entry{.fd = descriptor_.get(), .events = events};
  ::poll(&entry, 1, 0);
  return entry.revents;
}

}  // namespace postern
