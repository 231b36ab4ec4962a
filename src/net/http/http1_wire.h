#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "async/loop.h"
#include "net/http/http1_parser.h"
#include "net/stream.h"

namespace postern::http {

// HTTP/1.1 messages on one connection, for either side. As a Source, it is the body of the
// message whose head was read last.
class Http1Wire final : public Source {
 public:
  // `stall` is how long one write may wait for the peer.
  explicit Http1Wire(std::unique_ptr<Stream> stream, std::optional<Duration> stall = {})
      : stream_(std::move(stream)), stall_(stall) {}

  Task<Result<Http1Head>> readHead(Http1Parser::Expect expect);
  Task<Result<Bytes>> read() override;
  [[nodiscard]] bool messageDone() const { return parser_ && parser_->done(); }
  // Ends when someone else's reads reach the end of the message, or find the connection cut.
  Task<Result<>> untilMessageEnds();
  // Waits for a byte beyond the last message. False at the end of input.
  Task<Result<bool>> awaitMore();

  Task<Result<>> writeHead(std::string_view firstLine, const Headers& headers);
  Task<Result<>> writeBody(Source& body, bool chunked);

  Stream& stream() { return *stream_; }
  // The connection, with every byte that came behind the last message.
  std::unique_ptr<Stream> release();

 private:
  Task<Result<>> advance();
  Task<Result<>> send(Bytes bytes);

  std::unique_ptr<Stream> stream_;
  std::optional<Duration> stall_;
  std::optional<Http1Parser> parser_;
  bool cut_ = false;
  Signal advanced_;
  Bytes input_;
  bool inputIsStale_ = false;  // The parser has seen all of it, and needs more.
};

}  // namespace postern::http
