#pragma once

#include <memory>

#include "async/loop.h"
#include "base/address.h"
#include "base/descriptor.h"
#include "net/stream.h"

namespace postern {

class UnreadByte;

// A connected TCP or Unix socket on the current loop. Until its writing is closed, the kernel
// resets it when it is closed, and so also when this process is killed.
class Socket final : public Stream {
 public:
  enum class Kind : uint8_t {
    Tcp,
    Unix,           // Its peer sees a cut as an end of input.
    UnixWithReset,  // Its peer sees a reset, once it has sent anything.
  };

  // The descriptor must be non-blocking. A TCP one must come from a Listener.
  Socket(Descriptor descriptor, Kind kind);
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() override;

  // Has no time limit of its own. `largestSegment` is as for limitSegments(), unless it is zero.
  static Task<Result<std::unique_ptr<Socket>>> connect(Ip ip, uint16_t port,
                                                       uint16_t largestSegment = 0);

  Task<Result<Bytes>> read() override;
  Task<Result<>> write(Bytes bytes) override;
  Task<Result<>> closeWrite() override;
  Task<Error> untilUnwritable() override;
  [[nodiscard]] bool hasUndelivered() const override;
  [[nodiscard]] bool isStalled() const override;
  [[nodiscard]] uint64_t ipBytes() const override;
  void probeWhenSilent(bool probes) override;
  void wakeReadsAt(size_t bytes) override;

  [[nodiscard]] HostPort localAddress() const;
  [[nodiscard]] HostPort peerAddress() const;
  // For a library that does its own reads and writes. Nothing else may be called afterwards.
  Descriptor release();

 private:
  // What the kernel is known to hold for us.
  enum class Input : uint8_t { None, Unlikely, Likely };

  Result<Bytes> receive();
  Signal& writability();
  std::unexpected<Error> broke(int code);
  [[nodiscard]] short pollNow(short events) const;

  Descriptor descriptor_;
  Kind kind_;
  std::unique_ptr<UnreadByte> unread_;
  int failure_ = 0;  // The kernel reports an error once, to whichever call comes first.

  EventHandle readEvent_;
  Signal readable_;
  Input input_ = Input::Likely;
  size_t readThisTurn_ = 0;
  bool reading_ = false;
  Signal suspect_;  // The peer may be gone, with no reader there to find out.

  // Only while writes are blocking: a Unix socket would wake us at each of its peer's reads.
  EventHandle writeEvent_;
  Signal writable_;
  Clock::time_point lastBlocked_;
  Clock::time_point lastTuned_;
};

}  // namespace postern
