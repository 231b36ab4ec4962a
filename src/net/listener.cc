#include "net/listener.h"

#include <event2/event.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/stat.h>

#include <bit>
#include <cerrno>
#include <new>

#include "base/log.h"
#include "net/socket_address.h"
#include "net/tcp_tuning.h"

namespace postern {
namespace {

Descriptor openSocket(int family) {
  return Descriptor(::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

Descriptor openSpare() { return Descriptor(::open("/dev/null", O_RDONLY | O_CLOEXEC)); }

bool bindAndListen(const Descriptor& socket, SocketAddress address) {
  return socket && ::bind(socket.get(), address.get(), address.size) == 0 &&
         ::listen(socket.get(), SOMAXCONN) == 0;
}

std::unexpected<Error> cannotListen(std::string_view where) {
  return fail(Fault::Internal, "cannot listen on {}: {}", where, describeErrno(errno));
}

bool isAbandonedSocket(const std::string& path, SocketAddress address) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode) &&
         ::connect(openSocket(AF_UNIX).get(), address.get(), address.size) != 0 &&
         errno == ECONNREFUSED;
}

}  // namespace

Result<std::unique_ptr<Listener>> Listener::onTcp(const HostPort& address) {
  const auto ip = address.ip();
  if (!ip) return fail(Fault::Invalid, "cannot listen on {}: give an IP address", address.text());
  Descriptor socket = openSocket(ip->isV4() ? AF_INET : AF_INET6);
  if (!socket && errno == EAFNOSUPPORT && address.host == "::") {
    return onTcp({"0.0.0.0", address.port});
  }
  const int on = 1;
  const int off = 0;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  if (!ip->isV4()) ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
  tuneForLatency(socket.get());
  keepAlive(socket.get());
  if (!bindAndListen(socket, SocketAddress::of(*ip, address.port))) {
    return cannotListen(address.text());
  }
  return std::make_unique<Listener>(std::move(socket));
}

Result<std::unique_ptr<Listener>> Listener::onPath(const std::string& path) {
  TRY_ASSIGN(const SocketAddress address, SocketAddress::ofPath(path));
  if (isAbandonedSocket(path, address)) ::unlink(path.c_str());
  Descriptor socket = openSocket(AF_UNIX);
  // Linux gives the file the socket's mode, so it is never open to others, even for a moment.
  if (::fchmod(socket.get(), 0600) != 0 || !bindAndListen(socket, address)) {
    return cannotListen(path);
  }
  return std::make_unique<Listener>(std::move(socket), path);
}

Listener::Listener(Descriptor descriptor, std::string path)
    : descriptor_(std::move(descriptor)), spare_(openSpare()), path_(std::move(path)) {}

Listener::~Listener() {
  if (!path_.empty()) ::unlink(path_.c_str());
}

Task<Descriptor> Listener::accept() {
  // A flood of callers must not starve those who are connected.
  constexpr unsigned kCallersPerTurn = 4;
  Loop& loop = Loop::current();
  co_await (++accepted_ % kCallersPerTurn == 0 ? loop.nextTurn() : loop.afterOthers());
  for (;;) {
    const int fd = ::accept4(descriptor_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
      Descriptor caller(fd);
      if (!isAboutToGiveUp(caller)) co_return caller;
      noteTurnedAway("more are calling than can be served");
    } else if (errno == EAGAIN) {
      co_await untilCalled();
    } else if (errno == ECONNABORTED || turnOneAway()) {
      co_await Loop::current().nextTurn();
    } else {
      co_await sleepFor(50ms);
    }
  }
}

bool Listener::hasCallers() const {
  pollfd entry{.fd = descriptor_.get(), .events = POLLIN};
  return ::poll(&entry, 1, 0) > 0;
}

Waiter Listener::untilCalled() {
  if (!event_) {
    const auto callback = [](int, short, void* signal) { static_cast<Signal*>(signal)->notify(); };
    event_.reset(event_new(Loop::current().base(), descriptor_.get(), EV_READ | EV_ET | EV_PERSIST,
                           callback, &pending_));
    if (!event_ || event_add(event_.get(), nullptr) != 0) throw std::bad_alloc();
  }
  return pending_.wait();
}

bool Listener::turnOneAway() {
  const int cause = errno;
  spare_ = Descriptor();
  const bool turned = static_cast<bool>(Descriptor(::accept(descriptor_.get(), nullptr, nullptr)));
  spare_ = openSpare();
  if (turned) noteTurnedAway(describeErrno(cause));
  return turned;
}

// Clients allow a handshake 10 s. In a queue as long as that, each would leave in the middle of its
// own, and a crowd would never get in.
bool Listener::isAboutToGiveUp(const Descriptor& caller) const {
  constexpr size_t kCrowd = 64;
  constexpr Duration kLongestWait = 5s;
  return path_.empty() && timeSinceInput(caller.get()) > kLongestWait &&
         backlogOf(descriptor_.get()) >= kCrowd;
}

void Listener::noteTurnedAway(std::string_view why) {
  if (std::has_single_bit(++turnedAway_)) {
    log::warning("turned a connection away: {}; {} so far", why, turnedAway_);
  }
}

HostPort Listener::address() const { return localAddressOf(descriptor_.get()); }

}  // namespace postern
