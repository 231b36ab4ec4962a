#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/address.h"
#include "base/descriptor.h"
#include "io/loop.h"
#include "io/stream.h"

namespace postern {

// A connected TCP or Unix socket on the current loop. A Unix socket cannot be reset, so its peer
// sees a cut as an end of input.
class Socket final : public Stream {
 public:
  enum class Kind : uint8_t { Tcp, Unix };

  // The descriptor must be non-blocking.
  Socket(Descriptor descriptor, Kind kind);
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() override;

  // Has no time limit of its own.
  static Task<Result<std::unique_ptr<Socket>>> connect(Ip ip, uint16_t port);

  Task<Result<Bytes>> read() override;
  Task<Result<>> write(Bytes bytes) override;
  Task<Result<>> closeWrite() override;
  Task<Error> untilUnwritable() override;

  [[nodiscard]] HostPort localAddress() const;
  [[nodiscard]] HostPort peerAddress() const;

 private:
  void onEdge(short what);
  std::unexpected<Error> broke(int code);
  [[nodiscard]] short pollNow(short events) const;

  Descriptor descriptor_;
  Kind kind_;
  EventHandle event_;
  Signal readable_;
  Signal writable_;
  Signal suspect_;  // The peer may be gone.
  bool mayRead_ = true;
  bool writeClosed_ = false;
  int failure_ = 0;  // The kernel reports an error once, to whichever call comes first.
  size_t readThisTurn_ = 0;
};

}  // namespace postern
