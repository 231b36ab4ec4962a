#include "http/http2_exchange.h"

#include "base/text.h"
#include "io/concurrency.h"
#include "io/relay.h"

namespace postern::http {
namespace {

void addOrdinaryHeaders(Headers& head, const Headers& headers) {
  for (const Header& header : headers) head.add(header.name, header.value);
}

Request toRequest(Headers head) {
  Request request{
      .method = std::string(head.get(":method")),
      .authority = std::string(head.get(head.has(":authority") ? ":authority" : "host"))};
  request.target = request.isConnect() ? request.authority : head.get(":path");
  head.removeWithPrefix(":");
  head.remove("host");
  request.headers = std::move(head);
  return request;
}

Task<Result<Response>> callHandler(const Handler& handler, Request& request) {
  co_return co_await handler(request);
}

Task<Result<Response>> untilReset(Http2Stream& stream) {
  co_return fail(co_await stream.untilUnwritable());
}

Task<Result<>> answerStream(Http2Stream& stream, const Handler& handler) {
  CO_TRY_ASSIGN(Headers head, co_await stream.readHead());
  Request request = toRequest(std::move(head));
  if (!request.isConnect() && !stream.exhausted()) request.body = borrow(stream);
  const bool headOnly = request.method == "HEAD";
  CO_TRY_ASSIGN(Response response,
                co_await race(callHandler(handler, request), untilReset(stream)));

  Headers reply{{":status", std::to_string(response.status)}};
  addOrdinaryHeaders(reply, response.headers);
  const bool last = !response.switched && (headOnly || !response.body);
  CO_TRY(stream.respond(reply, last));
  if (last) co_return co_await stream.closeWrite();
  if (response.switched) co_return co_await relay(stream, *response.switched);
  co_return co_await pump(*response.body, stream);
}

Task<> serveStream(std::unique_ptr<Http2Stream> stream, const Handler& handler) {
  // A failure needs no more than the reset that destroying the stream sends.
  std::ignore = co_await answerStream(*stream, handler);
}

// A client's stream with its upload. As a Source, it is the response's body.
class Exchange final : public Source {
 public:
  Exchange(std::unique_ptr<Http2Stream> stream, std::unique_ptr<Source> body)
      : stream_(std::move(stream)), body_(std::move(body)) {
    if (body_) upload_.spawn(upload());
  }

  Task<Result<Bytes>> read() override { return stream_->read(); }
  Http2Stream& stream() { return *stream_; }
  std::unique_ptr<Http2Stream> release() { return std::move(stream_); }

 private:
  Task<> upload() {
    // Either the server has stopped reading, and its answer stands, or the body was cut, and the
    // server must not take it for whole.
    if (const auto sent = co_await pump(*body_, *stream_); !sent) stream_->cancel(sent.error());
  }

  std::unique_ptr<Http2Stream> stream_;
  std::unique_ptr<Source> body_;
  TaskSet upload_;
};

}  // namespace

Task<Error> serveHttp2(std::unique_ptr<Stream> transport, Http2Limits limits,
                       const Handler& handler) {
  TaskSet streams;
  Http2Session session(std::move(transport), limits, [&](std::unique_ptr<Http2Stream> stream) {
    streams.spawn(serveStream(std::move(stream), handler));
  });
  co_return co_await session.run();
}

Task<Result<Response>> exchangeHttp2(Http2Session& session, Request request) {
  const bool connect = request.isConnect();
  Headers head{{":method", request.method},
               {":authority", connect ? request.target : request.authority}};
  if (!connect) {
    head.add(":scheme", "https");
    head.add(":path", request.target);
  }
  addOrdinaryHeaders(head, request.headers);
  CO_TRY_ASSIGN(auto stream, session.open(head, !connect && !request.body));
  auto exchange = std::make_unique<Exchange>(std::move(stream), std::move(request.body));

  CO_TRY_ASSIGN(Headers reply, co_await exchange->stream().readHead());
  Response response{.status = parseNumber<int>(reply.get(":status")).value_or(0)};
  reply.removeWithPrefix(":");
  response.headers = std::move(reply);
  if (connect && response.status / 100 == 2) {
    response.switched = exchange->release();
  } else if (!exchange->stream().exhausted()) {
    response.body = std::move(exchange);
  }
  co_return response;
}

}  // namespace postern::http
