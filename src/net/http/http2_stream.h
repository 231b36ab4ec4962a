#pragma once

#include <cstdint>
#include <optional>

#include "async/concurrency.h"
#include "async/loop.h"
#include "net/http/message.h"
#include "net/http/receive_window.h"
#include "net/http/response_rules.h"
#include "net/stream.h"

namespace postern::http {

class Http2Session;

// One HTTP/2 stream. It may outlive its session, and then fails with the session's reason.
class Http2Stream final : public Stream {
 public:
  Http2Stream(Http2Session& session, int32_t id);
  Http2Stream(const Http2Stream&) = delete;
  Http2Stream& operator=(const Http2Stream&) = delete;
  ~Http2Stream() override;

  // The peer's final head, with its pseudo-headers, can be taken once it has come.
  Task<Result<>> untilHead();
  Headers takeHead() { return std::move(head_); }
  // On a server: the status to answer with if there was no room for the head, and otherwise 0.
  [[nodiscard]] int refusal() const { return refusal_; }
  // All but so many bytes of the head have been freed, and leave room for other streams' heads.
  void releaseHead(size_t kept);
  // On a server, sends the head. With `last`, closeWrite() only waits for it to leave.
  Result<> respond(const Response& response, bool last);
  // Writes and closes, in one frame if the bytes fit.
  Task<Result<>> finish(Bytes bytes);
  // Closes with trailers, after whatever a cancelled write has left.
  Task<Result<>> finishWith(Headers trailers);
  // On a client: ends once the server has had every frame that has been sent.
  Task<Result<>> untilReceived();
  // Has the whole connection ended once its peer has been silent for so long.
  void limitSilence(Duration silence);
  // Its bytes do not make the connection count as in use. Call it at most once.
  void moveToBackground();
  // Its bytes so far, both ways.
  [[nodiscard]] uint64_t carried() const { return carried_; }
  // On a server: cancels the stream if it is still open then. It replaces any earlier deadline.
  void abortAt(Clock::time_point deadline);
  // Awaits the task, unless the stream is reset meanwhile. The stream must be open.
  template <typename T>
  Unless<T> whileOpen(Task<T> task) {
    return {closing_, std::move(task)};
  }
  [[nodiscard]] const std::optional<Error>& closed() const { return closed_; }
  // Drops what has come and what will. Nothing may read afterwards.
  void discardInput() {
    discarding_ = true;
    received_ = {};
  }
  // Resets the stream, unless it has ended. What has come can still be read.
  void cancel(Error why);
  [[nodiscard]] bool exhausted() const override { return endReceived_ && received_.empty(); }

  Task<Result<Bytes>> read() override;
  Task<Result<>> write(Bytes bytes) override;
  Task<Result<>> closeWrite() override { return finish({}); }
  Task<Error> untilUnwritable() override;
  [[nodiscard]] bool isAboutToSend() const override;

 private:
  friend class Http2Session;
  friend struct Http2Callbacks;

  void close(Error why);

  Http2Session* session_;
  int32_t id_;
  uint32_t headSize_ = 0;  // As it came.
  uint32_t headHeld_ = 0;
  uint16_t refusal_ = 0;
  bool headReceived_ = false;
  bool endReceived_ = false;
  bool discarding_ = false;
  bool endWanted_ = false;
  bool endSent_ = false;
  bool isBackground_ = false;
  uint64_t carried_ = 0;
  std::optional<Error> closed_;
  Clock::time_point deadline_ = Clock::time_point::max();
  Signal closing_;

  Headers head_;
  ResponseRules rules_;  // On a client.
  ByteQueue received_;
  ReceiveWindow window_;
  Signal readable_;

  Bytes unsent_;
  std::unique_ptr<Headers> trailers_;
  Signal sent_;
};

}  // namespace postern::http
