#include "tunnel/native/agent_end.h"

#include "http/http2_exchange.h"

namespace postern::tunnel::native {
namespace {

Task<Result<http::Response>> perform(const AgentDuties& duties, http::Request& request) {
  if (request.isConnect()) {
    CO_TRY_ASSIGN(const HostPort target, HostPort::parse(request.target));
    CO_TRY_ASSIGN(auto stream, co_await duties.dial(target));
    co_return http::Response{.switched = std::move(stream)};
  }
  if (request.method != "POST" || request.path() != kHelloPath) {
    co_return fail(Fault::NotFound, "this agent does not know that request");
  }
  CO_TRY_ASSIGN(const std::string body, co_await http::readBody(request.body, kLargestMessage));
  CO_TRY_ASSIGN(Hello hello, Hello::decode(body));
  duties.greeted(std::move(hello));
  co_return http::Response::of(200, "application/json", R"({"version":")" POSTERN_VERSION R"("})");
}

Task<http::Response> answerServer(const AgentDuties& duties, http::Request& request) {
  auto response = co_await perform(duties, request);
  co_return response ? *std::move(response) : http::Response::failure(response.error());
}

}  // namespace

Task<Error> serveAgentEnd(std::unique_ptr<Stream> connection, AgentDuties duties,
                          http::Http2Limits limits) {
  const http::Handler handler = std::bind_front(answerServer, std::cref(duties));
  co_return co_await http::serveHttp2(std::move(connection), handler, {.http2 = limits});
}

}  // namespace postern::tunnel::native
