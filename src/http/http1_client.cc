#include "http/http1_client.h"

#include "http/http1_wire.h"

namespace postern::http {

Task<Result<Response>> exchangeHttp1(std::unique_ptr<Stream> stream, Request request) {
  auto wire = std::make_unique<Http1Wire>(std::move(stream));
  const bool chunked = request.body && !request.headers.has("content-length");
  if (chunked) request.headers.set("transfer-encoding", "chunked");
  request.headers.set("host", request.isConnect() ? request.target : request.authority);
  CO_TRY(co_await wire->writeHead(fmt::format("{} {} HTTP/1.1", request.method, request.target),
                                  request.headers));
  if (request.body) CO_TRY(co_await wire->writeBody(*request.body, chunked));

  const auto expect = request.isConnect() || request.method == "HEAD"
                          ? Http1Parser::Expect::ResponseWithoutBody
                          : Http1Parser::Expect::Response;
  constexpr int kMostInterimResponses = 5;
  Http1Head head;
  for (int seen = 0; head.status < 200 && head.status != 101; ++seen) {
    if (seen > kMostInterimResponses) co_return fail(Fault::Broken, "too many 1xx responses");
    auto next = co_await wire->readHead(expect);
    if (!next) co_return fail(next.error().as(Fault::Broken));
    head = *std::move(next);
  }

  Response response{head.status, std::move(head.reason), std::move(head.headers)};
  if (response.status == 101 && !request.isUpgrade()) {
    co_return fail(Fault::Broken, "the server switched protocols unasked");
  }
  if (response.status == 101 || (request.isConnect() && response.status / 100 == 2)) {
    response.switched = wire->release();
  } else if (!wire->messageDone()) {
    response.body = std::move(wire);
  }
  co_return response;
}

}  // namespace postern::http
