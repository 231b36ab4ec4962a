#include "tunnel/native/agent_end.h"

#include "async/concurrency.h"
#include "net/http/http2_exchange.h"

namespace postern::tunnel::native {
namespace {

// The stream of an answer that says all by its status.
class EmptyStream final : public Stream {
 public:
  Task<Result<Bytes>> read() override { co_return Bytes(); }
  Task<Result<>> write(Bytes /*bytes*/) override {
    co_return fail(Fault::Broken, "it takes no data");
  }
  Task<Result<>> closeWrite() override { co_return {}; }
  Task<Error> untilUnwritable() override { return then<Error>(forever(), {}); }
};

Task<DialResult> openStream(const AgentCallbacks& callbacks, const http::Request& request) {
  const StreamTag tag = tagIn(request.headers);
  if (tag.resumes && tag.id == kInUseQuestion) {
    if (callbacks.isInUse()) co_return std::make_unique<EmptyStream>();
    co_return fail(Fault::Forbidden, "the agent has given this tunnel up");
  }
  if (tag.resumes && callbacks.resumables == nullptr)
    co_return fail(Fault::NotFound, "this agent moves no streams");
  if (tag.resumes) co_return callbacks.resumables->resume(tag.id);
  CO_TRY_ASSIGN(const HostPort target, HostPort::parse(request.target));
  CO_TRY_ASSIGN(auto stream, co_await callbacks.dial(target));
  if (tag.id.empty() || callbacks.resumables == nullptr) co_return stream;
  co_return callbacks.resumables->begin(tag.id, std::move(stream));
}

Task<Result<http::Response>> perform(const AgentCallbacks& callbacks, http::Request& request) {
  if (request.isConnect()) {
    CO_TRY_ASSIGN(auto stream, co_await openStream(callbacks, request));
    co_return http::Response{.switched = std::move(stream)};
  }
  if (request.method != "POST" || request.path() != kHelloPath) {
    co_return fail(Fault::NotFound, "this agent does not know that request");
  }
  CO_TRY_ASSIGN(const std::string body, co_await http::readBody(request.body, kLargestMessage));
  CO_TRY_ASSIGN(Hello hello, Hello::decode(body));
  callbacks.greeted(std::move(hello));
  co_return http::Response::of(200, "application/json", R"({"version":")" POSTERN_VERSION R"("})");
}

Task<http::Response> answerServer(const AgentCallbacks& callbacks, http::Request& request) {
  auto response = co_await perform(callbacks, request);
  co_return response ? *std::move(response) : http::Response::failure(response.error());
}

}  // namespace

Task<Error> serveAgentEnd(std::unique_ptr<Stream> connection, AgentCallbacks callbacks,
                          http::Http2Limits limits) {
  const http::Handler handler = std::bind_front(answerServer, std::cref(callbacks));
  // The agent must hear of a lost tunnel at once, to open the next.
  co_return co_await http::serveHttp2(std::move(connection), handler,
                                      {.http2 = limits,
                                       .closing = callbacks.closing,
                                       .closingReason = "the agent is stopping",
                                       .outlastsClient = false});
}

}  // namespace postern::tunnel::native
