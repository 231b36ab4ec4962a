#pragma once

#include <sys/types.h>

#include <cstddef>
#include <memory>

#include "base/bytes.h"

namespace postern {

// Gives a Unix socket a reset. Linux reports ECONNRESET to the peer of one that is closed with
// input unread, even by a kill. So this only peeks at the newest byte, and leaves it in the kernel.
class UnreadByte {
 public:
  // Null if the kernel cannot do it. The socket must outlive the result.
  static std::unique_ptr<UnreadByte> keepIn(int socket);
  UnreadByte(int socket, size_t largestSafeBacklog)
      : socket_(socket), largestSafeBacklog_(largestSafeBacklog) {}

  // Like recv(), into a buffer with room for a batch. It commits what has come.
  ssize_t receive(Bytes& into);
  // Takes the byte, so that closing the socket is a clean end. Use recv() from then on.
  void release();

 private:
  int socket_;
  size_t largestSafeBacklog_;
  size_t peeked_ = 0;  // Handed on already, and still in the kernel.
  bool isDraining_ = false;
};

}  // namespace postern
