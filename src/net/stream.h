#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "async/task.h"
#include "base/bytes.h"
#include "base/error.h"

// net/ turns sockets and child processes into one narrow interface, Stream. TLS, HTTP/2 and the
// tunnels implement it too, so relaying, backpressure and half-close are written once for all of
// them.

namespace postern {

// Somewhere that bytes come from.
class Source {
 public:
  virtual ~Source() = default;

  // Empty at a clean end of input; a cut is an error. Holds no buffer while it waits.
  // One read at a time. Cancelling it loses nothing.
  virtual Task<Result<Bytes>> read() = 0;
  // True only if the next read is known to find the end, which can then travel with the last bytes.
  [[nodiscard]] virtual bool exhausted() const { return false; }
};

// TCP, TLS and an HTTP/2 stream all look like this. Destroying a stream whose writing has not
// been closed resets it, so the peer never takes a cut for a clean end. Its tasks must be
// destroyed before it is.
class Stream : public Source {
 public:
  // Ends once the bytes are handed on: this is the backpressure. One write at a time.
  // After a cancelled write, the stream is good only for reading.
  virtual Task<Result<>> write(Bytes bytes) = 0;

  // Sends end of input. Reads go on.
  virtual Task<Result<>> closeWrite() = 0;

  // Ends when the peer is gone and a write would fail, without trying one. What the peer sent
  // before that can still be read. It means nothing after closeWrite().
  virtual Task<Error> untilUnwritable() = 0;

  // Whether a TCP peer that can still send has yet to acknowledge some bytes. They would be lost
  // to a reset, and closing the socket causes one if the peer sends any more.
  [[nodiscard]] virtual bool hasUndelivered() const { return false; }

  // Whether its connection has something to send in this turn, which a write would travel with.
  [[nodiscard]] virtual bool isAboutToSend() const { return false; }

  // Whether the TCP peer has let two retransmissions, or two probes, go unanswered.
  [[nodiscard]] virtual bool isStalled() const { return false; }
  // What its TCP connection has cost both ways, with IP's and TCP's usual headers.
  [[nodiscard]] virtual uint64_t ipBytes() const { return 0; }
  // Has TCP probe a peer that has been silent for two seconds.
  virtual void probeWhenSilent(bool /*probes*/) {}

  // Lets a waiting read sleep until this much has come, if the stream is over TCP.
  virtual void wakeReadsAt(size_t /*bytes*/) {}

  // Its reader says how much memory it now holds for a message that has yet to end, so that this
  // can count against the peer.
  virtual void noteHeld(size_t /*bytes*/) {}
};

// Everything up to the end of input. More than `limit` bytes is Fault::TooLarge.
Task<Result<std::string>> readAll(Source& source, size_t limit);

std::unique_ptr<Source> sourceOf(std::string_view text);

// Reads from a source that someone else owns, and that must outlive the result.
std::unique_ptr<Source> borrow(Source& source);

// The stream, with bytes that were read from it too early put back.
std::unique_ptr<Stream> withPrefix(Bytes prefix, std::unique_ptr<Stream> stream);

}  // namespace postern
