#include "net/http/http1_wire.h"

#include "async/concurrency.h"
#include "base/scope_exit.h"

namespace postern::http {

Task<Result<>> Http1Wire::advance() {
  if (input_.empty() || inputIsStale_) {
    CO_TRY_ASSIGN(Bytes more, co_await stream_->read());
    if (more.empty()) co_return parser_->finish();
    if (input_.empty()) {
      input_ = std::move(more);
    } else {
      input_.append(more.view());
    }
  }
  const bool hadHead = parser_->hasHead();
  CO_TRY(parser_->feed(input_));
  inputIsStale_ = !parser_->done() && parser_->hasHead() == hadHead;
  if (input_.empty()) input_ = {};
  co_return {};
}

Task<Result<Http1Head>> Http1Wire::readHead(Http1Parser::Expect expect) {
  parser_.emplace(expect);
  bool isLarge = false;
  const ScopeExit release([&] {
    if (isLarge) stream_->noteHeld(0);
  });
  while (!parser_->hasHead()) {
    if (const size_t held = parser_->bytesHeld() + input_.size(); held > kSmallMessage) {
      isLarge = true;
      stream_->noteHeld(held + input_.room().size());
    }
    CO_TRY(co_await advance());
  }
  co_return parser_->takeHead();
}

Task<Result<Bytes>> Http1Wire::read() {
  for (;;) {
    Bytes body = parser_->takeBody();
    if (!body.empty() || parser_->done()) co_return body;
    const Result<> advanced = co_await advance();
    cut_ = !advanced && advanced.error().fault == Fault::Broken;
    advanced_.notify();
    CO_TRY(advanced);
  }
}

Task<Result<>> Http1Wire::untilMessageEnds() {
  while (!messageDone() && !cut_) co_await advanced_.wait();
  if (cut_) co_return fail(Fault::Broken, "the connection closed within a message");
  co_return {};
}

Task<Result<bool>> Http1Wire::awaitMore() {
  if (input_.empty()) {
    CO_TRY_ASSIGN(input_, co_await stream_->read());
    inputIsStale_ = false;
  }
  co_return !input_.empty();
}

Task<Result<>> Http1Wire::writeHead(std::string_view firstLine, const Headers& headers) {
  std::string head(firstLine);
  for (const Header& header : headers)
    head.append("\r\n").append(header.name).append(": ").append(header.value);
  return send(Bytes(head + "\r\n\r\n"));
}

Task<Result<>> Http1Wire::writeBody(Source& body, bool chunked) {
  for (bool more = true; more;) {
    CO_TRY_ASSIGN(Bytes bytes, co_await body.read());
    more = !bytes.empty();
    if (chunked) {
      Bytes chunk = Bytes::withCapacity(bytes.size() + 32);
      chunk.append(fmt::format("{:x}\r\n", bytes.size()));
      chunk.append(bytes.view());
      chunk.append("\r\n");
      bytes = std::move(chunk);
    }
    CO_TRY(co_await send(std::move(bytes)));
  }
  co_return {};
}

Task<Result<>> Http1Wire::send(Bytes bytes) {
  auto writing = stream_->write(std::move(bytes));
  return stall_ ? withTimeout(*stall_, "waiting for the reader", std::move(writing))
                : std::move(writing);
}

std::unique_ptr<Stream> Http1Wire::release() {
  return withPrefix(std::move(input_), std::move(stream_));
}

}  // namespace postern::http
