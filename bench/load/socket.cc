#include "socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <system_error>

namespace postern::load {
namespace {

sockaddr_storage parseInternetAddress(const std::string& text) {
  const size_t colon = text.rfind(':');
  const size_t brackets = text.starts_with('[') ? 1 : 0;
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
  addrinfo* found = nullptr;
  if (colon == std::string::npos || getaddrinfo(text.substr(brackets, colon - 2 * brackets).c_str(),
                                                &text[colon + 1], &hints, &found) != 0) {
    throw std::invalid_argument("expected IP:PORT, not " + text);
  }
  sockaddr_storage address{};
  std::memcpy(&address, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return address;
}

int familyOf(const std::string& address) {
  return address.starts_with('/') ? AF_UNIX : parseInternetAddress(address).ss_family;
}

sockaddr_un parseUnixAddress(const std::string& path) {
  sockaddr_un address{};
  if (path.size() >= sizeof(address.sun_path)) {
    throw std::invalid_argument("too long for a Unix socket: " + path);
  }
  address.sun_family = AF_UNIX;
  std::ranges::copy(path, address.sun_path);
  return address;
}

template <typename T>
void setOption(const Descriptor& fd, int level, int name, const T& value) {
  if (setsockopt(fd.get(), level, name, &value, sizeof(value)) != 0) throwErrno("setsockopt");
}

Descriptor openSocket(int family) {
  Descriptor fd(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (fd.get() < 0) throwErrno("socket");
  // Accepted sockets inherit this from their listener.
  if (family != AF_UNIX) setOption(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  return fd;
}

template <typename Address>
bool connectTo(const Descriptor& fd, const Address& address) {
  return connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
}

bool awaitEvents(int fd, int16_t events, Clock::time_point deadline) {
  const std::chrono::nanoseconds wait = std::max(deadline - Clock::now(), Clock::duration::zero());
  const auto seconds = std::chrono::floor<std::chrono::seconds>(wait);
  const timespec timeout{.tv_sec = seconds.count(), .tv_nsec = (wait - seconds).count()};
  pollfd watch{.fd = fd, .events = events, .revents = 0};
  const int ready = ppoll(&watch, 1, &timeout, nullptr);
  if (ready < 0) throwErrno("poll");
  return ready > 0;
}

}  // namespace

void throwErrno(std::string_view action) {
  // These are how a blocking socket says that its patience ran out.
  const int code = errno == EAGAIN || errno == EINPROGRESS ? ETIMEDOUT : errno;
  throw std::system_error(code, std::generic_category(), std::string(action));
}

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

Socket Socket::connect(const std::string& address, std::chrono::seconds patience) {
  const bool is_path = address.starts_with('/');
  Socket socket(openSocket(familyOf(address)));
  socket.setPatience(patience);
  const bool connected = is_path ? connectTo(socket.fd_, parseUnixAddress(address))
                                 : connectTo(socket.fd_, parseInternetAddress(address));
  if (!connected) throwErrno("connect to " + address);
  return socket;
}

void Socket::setPatience(std::chrono::seconds patience) const {
  const timeval timeout{.tv_sec = patience.count(), .tv_usec = 0};
  setOption(fd_, SOL_SOCKET, SO_RCVTIMEO, timeout);
  setOption(fd_, SOL_SOCKET, SO_SNDTIMEO, timeout);
}

size_t Socket::read(std::span<std::byte> buffer) const {
  const ssize_t count = recv(fd_.get(), buffer.data(), buffer.size(), 0);
  if (count < 0) throwErrno("read");
  return static_cast<size_t>(count);
}

void Socket::readExactly(std::span<std::byte> buffer) const {
  while (!buffer.empty()) {
    const size_t count = read(buffer);
    if (count == 0) throw std::runtime_error("the stream ended early");
    buffer = buffer.subspan(count);
  }
}

void Socket::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::send(fd_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0) throwErrno("write");
    bytes = bytes.subspan(static_cast<size_t>(count));
  }
}

bool Socket::offer(std::span<const std::byte> bytes) const {
  const ssize_t count = ::send(fd_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  if (count < 0 && errno != EAGAIN) throwErrno("write");
  return count > 0;
}

bool Socket::awaitInput(Clock::time_point deadline) const {
  return awaitReadable(fd_.get(), deadline);
}

bool Socket::awaitRoom(Clock::time_point deadline) const {
  return awaitEvents(fd_.get(), POLLOUT, deadline);
}

void Socket::closeWrite() const { shutdown(fd_.get(), SHUT_WR); }

Listener::Listener(const std::string& address) : fd_(openSocket(familyOf(address))) {
  setOption(fd_, SOL_SOCKET, SO_REUSEADDR, 1);
  const sockaddr_storage local = parseInternetAddress(address);
  if (bind(fd_.get(), reinterpret_cast<const sockaddr*>(&local), sizeof(local)) != 0 ||
      listen(fd_.get(), SOMAXCONN) != 0) {
    throwErrno("listen on " + address);
  }
}

uint16_t Listener::port() const {
  sockaddr_in local{};  // IPv6 has its port in the same place.
  socklen_t size = sizeof(local);
  if (getsockname(fd_.get(), reinterpret_cast<sockaddr*>(&local), &size) != 0) {
    throwErrno("getsockname");
  }
  return ntohs(local.sin_port);
}

Socket Listener::accept() const {
  Descriptor fd(accept4(fd_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (fd.get() < 0) throwErrno("accept");
  return Socket(std::move(fd));
}

bool awaitReadable(int fd, Clock::time_point deadline) { return awaitEvents(fd, POLLIN, deadline); }

}  // namespace postern::load
