#pragma once

#include <cstdint>
#include <optional>

#include "http/message.h"
#include "http/receive_window.h"
#include "io/loop.h"
#include "io/stream.h"

namespace postern::http {

class Http2Session;

// One HTTP/2 stream. It may outlive its session, and then fails with the session's reason.
class Http2Stream final : public Stream {
 public:
  Http2Stream(Http2Session& session, int32_t id);
  Http2Stream(const Http2Stream&) = delete;
  Http2Stream& operator=(const Http2Stream&) = delete;
  ~Http2Stream() override;

  // The peer's final head, with its pseudo-headers. Once.
  Task<Result<Headers>> readHead();
  // On a server. With `last`, closeWrite() only waits for the head to leave.
  Result<> respond(const Headers& head, bool last);
  // Resets the stream, unless it has ended. What has come can still be read.
  void cancel(Error why);
  // Nothing is left to read.
  [[nodiscard]] bool exhausted() const { return endReceived_ && received_.empty(); }

  Task<Result<Bytes>> read() override;
  Task<Result<>> write(Bytes bytes) override;
  Task<Result<>> closeWrite() override;
  Task<Error> untilUnwritable() override;

 private:
  friend class Http2Session;
  friend struct Http2Callbacks;

  void close(Error why);

  Http2Session* session_;
  int32_t id_;
  std::optional<Error> closed_;
  Signal closing_;

  Headers head_;
  size_t headSize_ = 0;
  bool headReceived_ = false;
  ByteQueue received_;
  ReceiveWindow window_;
  bool endReceived_ = false;
  Signal readable_;

  Bytes unsent_;
  bool endWanted_ = false;
  bool endSent_ = false;
  Signal sent_;
};

}  // namespace postern::http
