#include "net/socket.h"

#include <event2/event.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "async/concurrency.h"
#include "base/scope_exit.h"
#include "net/socket_address.h"
#include "net/tcp_tuning.h"
#include "net/unread_byte.h"

namespace postern {
namespace {

constexpr Duration kBlockedSpell = 20ms;
// The send buffer holds all that is in flight. Waiting until the kernel reports room would leave a
// third of it empty, and cost a long link a fifth of its rate. So a write tries again by itself.
constexpr Duration kFirstRetry = 1ms;
constexpr Duration kLastRetry = 128ms;

EventHandle watchEdges(int fd, short what, event_callback_fn callback, void* argument) {
  const auto flags = static_cast<short>(what | EV_ET | EV_PERSIST);
  EventHandle handle(event_new(Loop::current().base(), fd, flags, callback, argument));
  if (!handle || event_add(handle.get(), nullptr) != 0) throw std::bad_alloc();
  return handle;
}

}  // namespace

Socket::Socket(Descriptor descriptor, Kind kind) : descriptor_(std::move(descriptor)), kind_(kind) {
  // An error or a hang-up counts as readable.
  const auto onReadable = [](int, short, void* argument) {
    auto* self = static_cast<Socket*>(argument);
    self->input_ = Input::Likely;
    (self->reading_ ? self->readable_ : self->suspect_).notify();
  };
  readEvent_ = watchEdges(descriptor_.get(), EV_READ, onReadable, this);
  if (kind == Kind::Tcp) resetOnClose(descriptor_.get(), true);
  if (kind == Kind::UnixWithReset) unread_ = UnreadByte::keepIn(descriptor_.get());
}

Socket::~Socket() = default;

Task<Result<std::unique_ptr<Socket>>> Socket::connect(Ip ip, uint16_t port,
                                                      uint16_t largestSegment) {
  const auto refused = [&](int code) {
    return fail({.fault = Fault::Unreachable,
                 .message = fmt::format("dial {}: {}", HostPort{ip.text(), port}.text(),
                                        describeErrno(code)),
                 .cause = code == ECONNREFUSED ? Cause::ConnectionRefused : Cause::Other});
  };
  SocketAddress address = SocketAddress::of(ip, port);
  Descriptor descriptor(
      ::socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int fd = descriptor.get();
  if (fd < 0) co_return refused(errno);
  tuneForLatency(fd);
  if (!ip.isLoopback()) keepAlive(fd);
  if (largestSegment != 0) limitSegments(fd, largestSegment);
  if (::connect(fd, address.get(), address.size) != 0 && errno != EINPROGRESS) {
    co_return refused(errno);
  }
  auto socket = std::make_unique<Socket>(std::move(descriptor), Kind::Tcp);
  socket->input_ = Input::None;

  short state = 0;
  while ((state = socket->pollNow(POLLOUT)) == 0) co_await socket->writability().wait();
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
  reading_ = true;
  const ScopeExit done([this] {
    reading_ = false;
    suspect_.notify();
  });
  // A socket that is always readable would otherwise keep the loop to itself.
  if (readThisTurn_ >= Bytes::kBatch) {
    co_await Loop::current().nextTurn();
    readThisTurn_ = 0;
  }
  // An edge does not say whether an error came with the data, so only an empty read ends it.
  if (input_ == Input::Unlikely) co_await Loop::current().afterOthers();
  for (;;) {
    while (input_ == Input::None && failure_ == 0) co_await readable_.wait();
    auto bytes = receive();
    if (!bytes || input_ != Input::None) co_return bytes;
  }
}

Result<Bytes> Socket::receive() {
  Bytes bytes = Bytes::withCapacity(Bytes::kBatch);
  const ssize_t count = unread_ ? unread_->receive(bytes)
                                : ::recv(descriptor_.get(), bytes.room().data(), Bytes::kBatch, 0);
  if (count < 0 && errno != EAGAIN) return broke(errno);
  // EPIPE follows a peer's orderly close, so its input was whole.
  if (failure_ != 0 && (count < 0 || (count == 0 && failure_ != EPIPE))) return broke(failure_);
  if (count < 0) {
    input_ = Input::None;
    readThisTurn_ = 0;
    return Bytes();
  }
  if (!unread_) bytes.commit(static_cast<size_t>(count));
  bytes.shrink();
  input_ = bytes.size() < Bytes::kBatch ? Input::Unlikely : Input::Likely;
  // Small reads are charged extra, so that a flood of them yields too.
  readThisTurn_ += std::max(bytes.size(), Bytes::kBatch / 16);
  return bytes;
}

Task<Result<>> Socket::write(Bytes bytes) {
  if (writeEvent_ && Clock::now() - lastBlocked_ > kBlockedSpell) writeEvent_.reset();
  Duration retry = kFirstRetry;
  while (!bytes.empty()) {
    if (failure_ != 0) co_return broke(failure_);
    const ssize_t count =
        ::send(descriptor_.get(), bytes.view().data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.consume(static_cast<size_t>(count));
      retry = kFirstRetry;
      continue;
    }
    if (errno != EAGAIN) co_return broke(errno);
    if (kind_ == Kind::Tcp && lastBlocked_ - lastTuned_ > kBlockedSpell) {
      fitQueueToLink(descriptor_.get());
      lastTuned_ = lastBlocked_;
    }
    if (kind_ == Kind::Tcp && retry <= kLastRetry && isSendBufferNearlyFull(descriptor_.get())) {
      co_await untilNotified(writability(), retry);
      retry *= 2;
    } else {
      co_await writability().wait();
    }
    lastBlocked_ = Clock::now();
  }
  co_return {};
}

Signal& Socket::writability() {
  const auto onWritable = [](int, short, void* signal) { static_cast<Signal*>(signal)->notify(); };
  if (!writeEvent_) writeEvent_ = watchEdges(descriptor_.get(), EV_WRITE, onWritable, &writable_);
  return writable_;
}

Task<Result<>> Socket::closeWrite() {
  if (kind_ == Kind::Tcp) resetOnClose(descriptor_.get(), false);
  if (unread_) std::exchange(unread_, nullptr)->release();
  if (::shutdown(descriptor_.get(), SHUT_WR) == 0) co_return {};
  co_return fail(Fault::Broken, "connection closed by peer");
}

Task<Error> Socket::untilUnwritable() {
  for (;; co_await suspect_.wait()) {
    co_await Loop::current().afterOthers();
    // With no edge since an empty read, nothing has happened.
    const bool worthAsking = !reading_ && input_ != Input::None;
    if (failure_ != 0 || (worthAsking && pollNow(0) != 0)) break;
  }
  co_return Error{Fault::Broken, "connection closed by peer"};
}

bool Socket::hasUndelivered() const {
  return kind_ == Kind::Tcp && hasUnacknowledged(descriptor_.get()) && pollNow(0) == 0;
}

bool Socket::isStalled() const { return kind_ == Kind::Tcp && goesUnanswered(descriptor_.get()); }

uint64_t Socket::ipBytes() const { return ipBytesOf(descriptor_.get()); }

void Socket::probeWhenSilent(bool probes) {
  if (kind_ == Kind::Tcp) (probes ? probeOften : keepAlive)(descriptor_.get());
}

void Socket::wakeReadsAt(size_t bytes) {
  if (kind_ == Kind::Tcp) setReadMark(descriptor_.get(), static_cast<int>(bytes));
}

HostPort Socket::localAddress() const { return localAddressOf(descriptor_.get()); }
HostPort Socket::peerAddress() const { return peerAddressOf(descriptor_.get()); }

Descriptor Socket::release() {
  if (kind_ == Kind::Tcp) resetOnClose(descriptor_.get(), false);
  readEvent_.reset();
  writeEvent_.reset();
  return std::move(descriptor_);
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
