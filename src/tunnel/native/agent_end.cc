#include "tunnel/native/agent_end.h"

#include "async/concurrency.h"
#include "net/http/http2_exchange.h"
#include "tunnel/native/link_watch.h"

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

Result<http::Response> answerWithLeg(Result<AgentStreams::Adopter> adopter) {
  if (!adopter) return fail(adopter.error());
  http::Response response{.takeover = std::make_unique<http::Takeover>()};
  response.takeover->adopt = *std::move(adopter);
  return response;
}

Task<Result<http::Response>> openStream(const AgentCallbacks& callbacks,
                                        const http::Request& request) {
  const StreamTag tag = tagIn(request.headers);
  if (tag.resumes && tag.id == kInUseQuestion) {
    if (callbacks.isInUse()) co_return http::Response{.switched = std::make_unique<EmptyStream>()};
    co_return fail(Fault::Forbidden, "the agent has given this tunnel up");
  }
  if ((tag.resumes || tag.opens()) && callbacks.streams == nullptr)
    co_return fail(Fault::NotFound, "this agent resumes no streams");
  if (tag.resumes) co_return answerWithLeg(callbacks.streams->resume(tag.id));
  CO_TRY_ASSIGN(const HostPort target, HostPort::parse(request.target));
  CO_TRY_ASSIGN(auto stream, co_await callbacks.dial(target));
  if (tag.opens()) co_return answerWithLeg(callbacks.streams->begin(tag, std::move(stream)));
  co_return http::Response{.switched = std::move(stream)};
}

Task<> untilReplaced(const AgentCallbacks& callbacks) {
  return callbacks.replaced != nullptr ? callbacks.replaced->wait() : forever();
}

Task<http::Headers> carryUntilReplaced(const AgentCallbacks& callbacks, Task<> carrying) {
  co_await race(std::move(carrying), untilReplaced(callbacks));
  co_return {};
}

Result<http::Response> acceptChannel(const AgentCallbacks& callbacks, bool isPrivate) {
  if (!callbacks.isInUse()) return fail(Fault::Conflict, "the agent has given this tunnel up");
  http::Response response{.headers = callbacks.channelHead,
                          .takeover = std::make_unique<http::Takeover>()};
  response.takeover->isBackground = true;
  response.takeover->run = [&callbacks, isPrivate](Stream& stream) {
    return carryUntilReplaced(callbacks, callbacks.carryChannel(stream, isPrivate));
  };
  return response;
}

Task<Result<http::Response>> perform(const AgentCallbacks& callbacks, http::Request& request) {
  if (request.isConnect()) co_return co_await openStream(callbacks, request);
  if (request.method == "POST" && request.path() == kPacketsPath && callbacks.carryPackets) {
    co_return http::Response{
        .takeover = std::make_unique<http::Takeover>([&callbacks](Stream& stream) {
          return carryUntilReplaced(callbacks, callbacks.carryPackets(stream));
        })};
  }
  const bool isPrivate = request.path() == kPrivateChannelPath;
  if (request.method == "POST" && (isPrivate || request.path() == kChannelPath) &&
      callbacks.carryChannel)
    co_return acceptChannel(callbacks, isPrivate);
  if (request.method != "POST" || request.path() != kHelloPath) {
    co_return fail(Fault::NotFound, "this agent does not know that request");
  }
  CO_TRY_ASSIGN(const std::string body, co_await http::readBody(request.body, kLargestMessage));
  CO_TRY_ASSIGN(Hello hello, Hello::decode(body));
  if (callbacks.streams != nullptr) callbacks.streams->noteServers(hello.runs);
  callbacks.greeted(std::move(hello));
  co_return http::Response::of(200, "application/json", R"({"version":")" POSTERN_VERSION R"("})");
}

Task<http::Response> answerServer(const AgentCallbacks& callbacks, http::Request& request) {
  auto response = co_await perform(callbacks, request);
  co_return response ? *std::move(response) : http::Response::failure(response.error());
}

Task<> untilReplacedAndEmpty(const AgentCallbacks& callbacks, http::Http2Session& session) {
  co_await untilReplaced(callbacks);
  while (session.streamCount() > 0) co_await session.progressed().wait();
  session.shutDown("the agent has a newer tunnel");
}

}  // namespace

Task<Error> serveAgentEnd(std::unique_ptr<Stream> connection, AgentCallbacks callbacks,
                          http::Http2Limits limits) {
  const http::Handler handler = std::bind_front(answerServer, std::cref(callbacks));
  const auto watch = [&callbacks](http::Http2Session& session) {
    return race(watchLink(session, &http::Http2Session::streamCount, 0s, callbacks.stalled),
                untilReplacedAndEmpty(callbacks, session));
  };
  limits.tellsTime = true;
  if (callbacks.streams != nullptr) limits.ownSetting = callbacks.streams->instance();
  // The agent must hear of a lost tunnel at once, to open the next.
  co_return co_await http::serveHttp2(std::move(connection), handler,
                                      {.http2 = limits,
                                       .closing = callbacks.closing,
                                       .closingReason = "the agent is stopping",
                                       .outlastsClient = false,
                                       .watch = watch});
}

}  // namespace postern::tunnel::native
