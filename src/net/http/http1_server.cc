#include "net/http/http1_server.h"

#include "async/concurrency.h"
#include "base/text.h"
#include "net/http/http1_wire.h"
#include "net/relay.h"

namespace postern::http {
namespace {

constexpr Duration kTimeForHead = 10s;
constexpr Duration kLingering = 2s;

class Http1Server {
 public:
  Http1Server(std::unique_ptr<Stream> stream, const Handler& handler, const ServerOptions& options)
      : wire_(std::move(stream), options.stall), handler_(handler), options_(options) {}

  // An error means that the connection is to be reset.
  Task<Result<>> run() {
    const Duration idleness = options_.http2.idleness;
    for (Duration patience = std::min(kTimeForHead, idleness); keepAlive_; patience = idleness) {
      const auto more =
          co_await race(withTimeout(patience, "waiting", wire_.awaitMore()), untilClosing<bool>());
      if (!more || !*more) break;
      CO_TRY(co_await race(serveOne(), untilClosing<void>()));
    }
    if (switched_) co_return {};
    CO_TRY(co_await withTimeout(kLingering, "closing", wire_.stream().closeWrite()));
    // Closing with input unread would reset the connection, and might take the answer with it.
    co_await race(discardInput(), sleepFor(kLingering), options_.untilClosing());
    co_return {};
  }

 private:
  Task<Result<>> serveOne() {
    Request request;
    if (const auto read = co_await readRequest(request); !read) {
      keepAlive_ = false;
      Response refusal = Response::failure(read.error());
      if (read.error().fault == Fault::TooLarge) refusal.status = 431;
      if (read.error().fault == Fault::Timeout) refusal.status = 408;
      co_return co_await withTimeout(kLingering, "refusing", send(refusal, false));
    }
    const bool headOnly = request.method == "HEAD";
    // Bytes behind a refused CONNECT or upgrade were meant for another protocol.
    const bool switches = request.isConnect() || request.isUpgrade();
    if (switches) keepAlive_ = false;

    CO_TRY_ASSIGN(Response response, co_await race(handle(request), untilGone<Response>(),
                                                   untilClientLeaves<Response>(switches)));
    if (!response.takeover) request.headers = {};  // A watch would keep them for its whole life.
    if (response.switched || response.takeover) {
      CO_TRY(co_await switchTo(response));
    } else {
      if (!wire_.messageDone() || response.lastOnConnection) keepAlive_ = false;
      CO_TRY(co_await race(send(response, headOnly), untilGone<void>(), untilClientLeaves<void>(),
                           response.untilOverdue()));
    }
    response.noteSent();
    co_return {};
  }

  Task<Result<>> readRequest(Request& request) {
    CO_TRY_ASSIGN(Http1Head head,
                  co_await withTimeout(kTimeForHead, "reading the request's head",
                                       wire_.readHead(Http1Parser::Expect::Request)));
    keepAlive_ = head.keepAlive && head.http11;
    http11_ = head.http11;
    request.method = std::move(head.method);
    request.target = std::move(head.target);
    request.headers = std::move(head.headers);
    request.authority = request.headers.get("host");
    request.headers.remove("host");
    if (!request.isConnect() && !request.target.starts_with('/')) {
      co_return fail(Fault::Invalid, "the request's target must start with /");
    }
    if (wire_.messageDone()) co_return {};
    if (request.isConnect() || request.isUpgrade()) {
      co_return fail(Fault::Invalid, "a CONNECT or an upgrade cannot have a body");
    }
    request.body = borrow(wire_);
    if (!request.headers.lists("expect", "100-continue")) co_return {};
    request.headers.remove("expect");
    co_return co_await wire_.writeHead("HTTP/1.1 100 Continue", {});
  }

  Task<Result<Response>> handle(Request& request) { co_return co_await handler_(request); }

  Task<Result<>> send(Response& response, bool headOnly) {
    const bool mayHaveBody = !headOnly && response.status != 204 && response.status != 304;
    const bool unsized = mayHaveBody && !response.headers.has("content-length");
    const bool chunked = unsized && response.body && http11_;
    if (chunked) response.headers.set("transfer-encoding", "chunked");
    if (unsized && !response.body) response.headers.set("content-length", "0");
    if (!keepAlive_) response.headers.set("connection", "close");
    CO_TRY(co_await sendHead(response));
    if (mayHaveBody && response.body) CO_TRY(co_await wire_.writeBody(*response.body, chunked));
    co_return {};
  }

  Task<Result<>> sendHead(const Response& response) {
    const std::string reason =
        printable(response.reason.empty() ? phraseOf(response.status) : response.reason);
    return wire_.writeHead(fmt::format("HTTP/1.1 {} {}", response.status, reason),
                           response.headers);
  }

  Task<Result<>> switchTo(Response& response) {
    switched_ = true;
    CO_TRY(co_await sendHead(response));
    const auto client = wire_.release();
    if (response.switched) co_return co_await relay(*client, *response.switched);
    co_await response.takeover->run(*client);
    co_return co_await withTimeout(kLingering, "closing", client->closeWrite());
  }

  template <typename T>
  Task<Result<T>> untilGone() {
    co_return fail(co_await wire_.stream().untilUnwritable());
  }

  template <typename T>
  Task<Result<T>> untilClosing() {
    co_await options_.untilClosing();
    co_return fail(Fault::Unavailable, "the server is stopping");
  }

  // A client gives up by closing, which only a read can notice. Before a switch, that may be the
  // half-close of the stream to come.
  template <typename T>
  Task<Result<T>> untilClientLeaves(bool switches = false) {
    CO_TRY(co_await wire_.untilMessageEnds());
    if (switches || (co_await wire_.awaitMore()).value_or(false)) co_await forever();
    co_return fail(Fault::Broken, "the client left");
  }

  Task<> discardInput() {
    for (;;) {
      const auto bytes = co_await wire_.stream().read();
      if (!bytes || bytes->empty()) co_return;
    }
  }

  Http1Wire wire_;
  const Handler& handler_;
  const ServerOptions& options_;
  bool keepAlive_ = true;
  bool http11_ = true;
  bool switched_ = false;
};

}  // namespace

Task<Error> serveHttp1(std::unique_ptr<Stream> stream, const Handler& handler,
                       ServerOptions options) {
  Http1Server server(std::move(stream), handler, options);
  const auto served = co_await server.run();
  co_return served ? Error{Fault::Broken, "the connection was closed"} : served.error();
}

}  // namespace postern::http
