#include "net/http/http2_exchange.h"

#include "async/concurrency.h"
#include "base/text.h"
#include "net/relay.h"

namespace postern::http {
namespace {

constexpr Duration kTimeToTakeRefusal = 10s;

// HTTP/2 lets a client split this header, and HTTP/1.1 does not.
void joinCookies(Headers& headers) {
  if (headers.has("cookie")) headers.set("cookie", joinWith(headers.all("cookie"), "; "));
}

Request takeRequest(Http2Stream& stream) {
  Headers head = stream.takeHead();
  // No handler sees a refused head, so nothing would count what was kept of it.
  if (stream.refusal() != 0) return {.method = head.get(":method") == "HEAD" ? "HEAD" : "GET"};
  Request request{
      .method = std::string(head.get(":method")),
      .authority = std::string(head.get(head.has(":authority") ? ":authority" : "host")),
      .overHttp2 = true};
  request.target = request.isConnect() ? request.authority : head.get(":path");
  joinCookies(head);
  head.removeIf([](std::string_view name) { return name.starts_with(':') || name == "host"; });
  request.headers = std::move(head);
  return request;
}

Task<Response> refuseHead(int status) {
  Response response = Response::text(
      status, status == 431 ? fmt::format("the HTTP head is larger than {} bytes", kLargestHead)
                            : "the heads of this connection's open requests take all its memory");
  if (status == 429) response.headers.add("retry-after", "1");
  response.deadline = Clock::now() + kTimeToTakeRefusal;
  co_return response;
}

// Passes on what one read of a body gave. True if more is to come.
Task<Result<bool>> sendPart(Http2Stream& stream, Result<Bytes> part, const Source& body) {
  CO_TRY_ASSIGN(Bytes bytes, std::move(part));
  const bool more = !bytes.empty() && !body.exhausted();
  CO_TRY(co_await (more ? stream.write(std::move(bytes)) : stream.finish(std::move(bytes))));
  co_return more;
}

// One request on a server, and its response. A failure needs no more than the reset that
// destroying the stream sends.
class Answer {
 public:
  explicit Answer(std::unique_ptr<Http2Stream> stream)
      : stream_(std::move(stream)), request_(takeRequest(*stream_)) {
    if (!request_.isConnect() && !stream_->exhausted()) request_.body = borrow(*stream_);
  }

  // This frame is most of what an open watch costs, so all else is in frames that come and go.
  static Task<> serve(std::unique_ptr<Http2Stream> accepted, const Handler& handler,
                      Duration stall) {
    Answer answer(std::move(accepted));
    for (bool more = co_await answer.begin(handler, stall); more && !answer.stream_->closed();) {
      auto part = co_await answer.stream_->whileOpen(answer.response_.body->read());
      more = part && co_await answer.send(*std::move(part), stall);
    }
  }

 private:
  // Sends the head, and all else unless there is a body. True if there is.
  Task<bool> begin(const Handler& handler, Duration stall) {
    const bool headOnly = request_.method == "HEAD";
    const int refusal = stream_->refusal();
    auto response =
        co_await stream_->whileOpen(refusal != 0 ? refuseHead(refusal) : handler(request_));
    if (!response) co_return false;
    response_ = *std::move(response);
    if (response_.takeover) co_return co_await handOver(stall);
    if (headOnly) response_.body.reset();
    if (!stream_->respond(response_, !response_.switched && !response_.body)) co_return false;
    const bool isRefusedConnect = request_.isConnect() && !response_.switched;
    if (request_.body || isRefusedConnect) stream_->discardInput();  // Nothing will take it.
    request_.headers = {};
    stream_->releaseHead(request_.method.size() + request_.target.size() +
                         request_.authority.size());
    response_.headers = {};
    if (response_.switched) {
      if (co_await relay(*stream_, *response_.switched)) response_.noteSent();
    } else if (!response_.body) {
      stream_->abortAt(Clock::now() + stall);
      if (co_await stream_->closeWrite()) response_.noteSent();
    } else if (response_.deadline) {
      stream_->abortAt(*response_.deadline);
    }
    co_return response_.body != nullptr;
  }

  Task<bool> handOver(Duration stall) {
    if (!stream_->respond(response_, false)) co_return false;
    if (response_.takeover->adopt) {
      stream_->releaseHead(0);
      response_.takeover->adopt(std::move(stream_));
      co_return false;
    }
    if (response_.takeover->isBackground) stream_->moveToBackground();
    if (response_.takeover->silence > 0s) stream_->limitSilence(response_.takeover->silence);
    Headers trailers = co_await response_.takeover->run(*stream_);
    stream_->abortAt(Clock::now() + stall);
    if (co_await stream_->finishWith(std::move(trailers))) response_.noteSent();
    co_return false;
  }

  // True if more is to be sent.
  Task<bool> send(Result<Bytes> part, Duration stall) {
    if (!response_.deadline) stream_->abortAt(Clock::now() + stall);
    const Result<bool> more = co_await sendPart(*stream_, std::move(part), *response_.body);
    if (!response_.deadline) stream_->abortAt(Clock::time_point::max());
    if (more && !*more) response_.noteSent();
    co_return more.value_or(false);
  }

  std::unique_ptr<Http2Stream> stream_;
  Request request_;
  Response response_;
};

// A client's stream with its upload. As a Source, it is the response's body.
class Exchange final : public Source {
 public:
  Exchange(std::unique_ptr<Http2Stream> stream, std::unique_ptr<Source> body)
      : stream_(std::move(stream)), body_(std::move(body)) {
    if (!body_) return;
    upload_ = upload();
    upload_.start();
  }

  Task<Result<Bytes>> read() override { return stream_->read(); }
  [[nodiscard]] bool exhausted() const override { return stream_->exhausted(); }
  Http2Stream& stream() { return *stream_; }
  std::unique_ptr<Http2Stream> release() { return std::move(stream_); }

 private:
  Task<> upload() {
    Result<bool> more = true;
    while (more.value_or(false) && !stream_->closed()) {
      auto part = co_await stream_->whileOpen(body_->read());
      if (part) more = co_await sendPart(*stream_, *std::move(part), *body_);
    }
    // Either the server has stopped reading, and its answer stands, or the body was cut, and the
    // server must not take it for whole.
    if (!more) stream_->cancel(more.error());
  }

  std::unique_ptr<Http2Stream> stream_;
  std::unique_ptr<Source> body_;
  Task<> upload_;
};

Task<Error> enforceLimits(Http2Session& session, const ServerOptions& options) {
  co_await race(options.untilClosing(), session.abortOverdueStreams(),
                options.watch ? options.watch(session) : forever());
  session.shutDown(std::string(options.closingReason));
  co_await forever();  // The session ends by itself, once it has said so.
  co_return {};
}

}  // namespace

Task<Error> serveHttp2(std::unique_ptr<Stream> transport, const Handler& handler,
                       ServerOptions options) {
  TaskSet streams;
  Http2Session session(std::move(transport), options.http2,
                       [&](std::unique_ptr<Http2Stream> stream) {
                         streams.spawn(Answer::serve(std::move(stream), handler, options.stall));
                       });
  Error end = co_await race(session.run(), enforceLimits(session, options));
  if (options.outlastsClient) {
    co_await race(session.untilEndedStreamsAreRead(), options.untilClosing(),
                  sleepFor(options.stall));
  }
  co_return end;
}

Task<Result<Response>> exchangeHttp2(Http2Session& session, Request request) {
  co_return co_await exchangeHttp2(session, request.head(), std::move(request.body));
}

Task<Result<Response>> exchangeHttp2(Http2Session& session, RequestHead head,
                                     std::unique_ptr<Source> body) {
  const bool connect = head.method == "CONNECT";
  CO_TRY_ASSIGN(auto stream, session.open(head, !connect && !body));
  auto exchange = std::make_unique<Exchange>(std::move(stream), std::move(body));
  CO_TRY(co_await exchange->stream().untilHead());
  Response response{.headers = exchange->stream().takeHead()};
  response.status = parseNumber<int>(response.headers.get(":status")).value_or(0);
  if (response.status < 200) co_return fail(Fault::Broken, "the response's status is below 100");
  response.headers.remove(":status");
  if (connect && response.status / 100 == 2) {
    response.switched = exchange->release();
  } else if (!exchange->exhausted()) {
    response.body = std::move(exchange);
  }
  co_return response;
}

}  // namespace postern::http
