#include "net/http/http1_client.h"

#include "async/concurrency.h"
#include "net/http/http1_wire.h"

namespace postern::http {
namespace {

// A response's body, whose connection serves another request once it has been read.
class ReusingBody final : public Source {
 public:
  ReusingBody(std::unique_ptr<Http1Wire> wire, std::weak_ptr<IdleConnections> idle)
      : wire_(std::move(wire)), idle_(std::move(idle)) {}

  Task<Result<Bytes>> read() override {
    if (!wire_) co_return Bytes();
    auto bytes = co_await wire_->read();
    if (bytes) releaseIfDone();
    co_return bytes;
  }
  [[nodiscard]] bool exhausted() const override { return !wire_; }

  void releaseIfDone() {
    if (!wire_->messageDone()) return;
    if (const auto idle = idle_.lock()) idle->put(wire_->release());
    wire_.reset();
  }

 private:
  std::unique_ptr<Http1Wire> wire_;
  std::weak_ptr<IdleConnections> idle_;
};

Task<Result<Http1Head>> readFinalHead(Http1Wire& wire, const Request& request) {
  const auto expect = request.isConnect() || request.method == "HEAD"
                          ? Http1Parser::Expect::ResponseWithoutBody
                          : Http1Parser::Expect::Response;
  constexpr int kMostInterimResponses = 5;
  for (int seen = 0; seen <= kMostInterimResponses; ++seen) {
    auto head = co_await wire.readHead(expect);
    if (!head) co_return fail(head.error().as(Fault::Broken));
    if (head->status >= 200 || head->status == 101) co_return head;
  }
  co_return fail(Fault::Broken, "too many 1xx responses");
}

// Sends a request, and meanwhile listens: a server may refuse one before it has read it all.
class Http1Call {
 public:
  Http1Call(Http1Wire& wire, Request& request) : wire_(wire), request_(request) {}

  Task<Result<Http1Head>> run() { return race(send(), receive()); }

 private:
  // Ends only if it fails.
  Task<Result<Http1Head>> send() {
    Headers& headers = request_.headers;
    const bool chunked = request_.body && !headers.has("content-length");
    if (chunked) headers.set("transfer-encoding", "chunked");
    headers.set("host", request_.isConnect() ? request_.target : request_.authority);
    Result<> sent = co_await wire_.writeHead(
        fmt::format("{} {} HTTP/1.1", request_.method, request_.target), headers);
    if (sent && request_.body) sent = co_await wire_.writeBody(*request_.body, chunked);
    if (!sent) {
      co_await Loop::current().nextTurn();  // For a refusal that came before the server closed.
      co_return fail(sent.error());
    }
    isSent_ = true;
    sent_.notify();
    co_await forever();
    co_return {};
  }

  Task<Result<Http1Head>> receive() {
    CO_TRY_ASSIGN(Http1Head head, co_await readFinalHead(wire_, request_));
    if (!isSent_ && head.status < 300) co_await sent_.wait();
    head.keepAlive = head.keepAlive && head.http11 && isSent_;
    co_return head;
  }

  Http1Wire& wire_;
  Request& request_;
  bool isSent_ = false;
  Signal sent_;
};

}  // namespace

Task<Result<Response>> exchangeHttp1(std::unique_ptr<Stream> stream, Request request,
                                     std::weak_ptr<IdleConnections> idle) {
  auto wire = std::make_unique<Http1Wire>(std::move(stream));
  Http1Call call(*wire, request);
  CO_TRY_ASSIGN(Http1Head head, co_await call.run());

  Response response{head.status, std::move(head.reason), std::move(head.headers)};
  if (response.status == 101 && !request.isUpgrade()) {
    co_return fail(Fault::Broken, "the server switched protocols unasked");
  }
  if (response.status == 101 || (request.isConnect() && response.status / 100 == 2)) {
    response.switched = wire->release();
  } else if (head.keepAlive && !request.isConnect() && !idle.expired()) {
    auto body = std::make_unique<ReusingBody>(std::move(wire), std::move(idle));
    body->releaseIfDone();
    if (!body->exhausted()) response.body = std::move(body);
  } else if (!wire->messageDone()) {
    response.body = std::move(wire);
  }
  co_return response;
}

}  // namespace postern::http
