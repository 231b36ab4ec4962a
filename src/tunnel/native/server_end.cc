#include "tunnel/native/server_end.h"

#include "async/concurrency.h"
#include "kube/status.h"
#include "net/http/http2_exchange.h"

namespace postern::tunnel::native {

Task<> ServerEnd::sendHello(std::string hello) {
  http::Request request{.method = "POST", .target = std::string(kHelloPath), .authority = "agent"};
  request.setBody("application/json", hello);
  const auto answer = co_await withTimeout(
      kLimits.silence, "it",
      kube::bodyOfSuccess(http::exchangeHttp2(session_, std::move(request)), kLargestMessage));
  if (!answer) hangUp("greeting the agent: " + answer.error().message);
}

Task<DialResult> ServerEnd::dialTagged(HostPort target, StreamTag tag) {
  http::Request request{.method = "CONNECT", .target = target.text()};
  addTag(request.headers, tag);
  CO_TRY_ASSIGN(http::Response response,
                co_await http::exchangeHttp2(session_, std::move(request)));
  if (response.switched) co_return std::move(response.switched);
  const auto body = co_await http::readBody(response.body, kLargestMessage);
  const Error refusal = kube::errorIn(response, body.value_or(""));
  // An agent may choose its words, but not make the server answer 401, say.
  const bool fitting = refusal.fault == Fault::Forbidden || refusal.fault == Fault::Timeout ||
                       (tag.resumes && refusal.fault == Fault::NotFound);
  co_return fail(fitting ? refusal : refusal.as(Fault::Unreachable));
}

Dialer::Health ServerEnd::health() const { return {session_.streamCount(), session_.roundTrip()}; }

}  // namespace postern::tunnel::native
