#include "net/unread_byte.h"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

namespace postern {

std::unique_ptr<UnreadByte> UnreadByte::keepIn(int socket) {
  const int start = 0;
  if (::setsockopt(socket, SOL_SOCKET, SO_PEEK_OFF, &start, sizeof(start)) != 0) return nullptr;
  // The byte pins its whole packet in the sender's buffer, and a sender that has filled that wakes
  // only once three quarters are free. Where one packet can take more than the rest, as with 64 KiB
  // pages, no byte is kept of a backlog that may hold such a packet.
  int buffer = 0;
  socklen_t size = sizeof(buffer);
  ::getsockopt(socket, SOL_SOCKET, SO_SNDBUF, &buffer, &size);
  const long largestPacket = 32L * 1024 + 2 * ::sysconf(_SC_PAGESIZE);
  return std::make_unique<UnreadByte>(socket, largestPacket <= buffer / 4
                                                  ? std::numeric_limits<size_t>::max()
                                                  : static_cast<size_t>(buffer / 16));
}

ssize_t UnreadByte::receive(Bytes& into) {
  int count = 0;
  ::ioctl(socket_, FIONREAD, &count);
  const auto queued = static_cast<size_t>(count);
  if (queued > peeked_) {
    isDraining_ = isDraining_ || queued > largestSafeBacklog_;
    const size_t wanted = std::min(isDraining_ ? queued : queued - 1, Bytes::kBatch - 1);
    const ssize_t taken = wanted > 0 ? ::recv(socket_, into.room().data(), wanted, 0) : 0;
    if (taken < 0) return taken;
    into.commit(static_cast<size_t>(taken));
    const size_t repeated = std::min(peeked_, into.size());
    into.consume(repeated);
    peeked_ -= repeated;
    if (isDraining_ && !into.empty()) {
      isDraining_ = std::cmp_less(taken, queued);
      return static_cast<ssize_t>(into.size());
    }
  }
  // With SO_PEEK_OFF, this sees only what no peek has seen, and else the end or the error.
  const ssize_t peeked = ::recv(socket_, into.room().data(), 1, MSG_PEEK);
  if (peeked > 0) {
    into.commit(1);
    ++peeked_;
  }
  return into.empty() ? peeked : static_cast<ssize_t>(into.size());
}

void UnreadByte::release() {
  std::string seen(std::exchange(peeked_, 0), '\0');
  if (!seen.empty()) ::recv(socket_, seen.data(), seen.size(), 0);
}

}  // namespace postern
