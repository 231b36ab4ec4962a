#include "tunnel/remotedialer/agent_end.h"

#include "kube/status.h"
#include "net/http/http1_client.h"
#include "net/relay.h"
#include "tunnel/remotedialer/session.h"

namespace postern::tunnel::remotedialer {
namespace {

constexpr Duration kSyncInterval = 60s;

class AgentEnd final : public Session {
 public:
  // The server cannot be told of a half-close, so the target's end of output closes at once.
  AgentEnd(Stream& link, DialFunction dial, Latch* closing)
      : Session(link, http::websocket::Role::Client, "the server", 0s), dial_(std::move(dial)) {
    tasks_.spawn(keepInSync());
    if (closing != nullptr) tasks_.spawn(stopAt(*closing));
  }

 private:
  Result<> onConnect(int64_t id, std::string_view target) override {
    if (has(id)) return fail(Fault::Invalid, "the server opened stream {} twice", id);
    if (const Result<> room = checkRoom(); room) {
      tasks_.spawn(carry(id, open(id), std::string(target)));
    } else {
      sendClose(id, room.error().message);
    }
    return {};
  }

  Task<> carry(int64_t id, std::unique_ptr<Stream> stream, std::string target) {
    const DialResult dialled = co_await dial(std::move(target));
    if (dialled) {
      std::ignore = co_await relay(*stream, **dialled);
    } else {
      abort(id, dialled.error());
    }
  }

  Task<DialResult> dial(std::string target) {
    constexpr std::string_view kTcp = "tcp/";
    if (!target.starts_with(kTcp)) co_return fail(Fault::Invalid, "only tcp can be dialled");
    CO_TRY_ASSIGN(HostPort address, HostPort::parse(target.substr(kTcp.size())));
    // That is how k3s names the node itself.
    if (address.host == "127.0.0.1" || address.host == "::1") address.host = kLoopback;
    co_return co_await dial_(std::move(address));
  }

  Task<> stopAt(Latch& closing) {
    co_await closing.wait();
    shutDown({Fault::Broken, "the agent is stopping"});
  }

  Task<> keepInSync() {
    for (;;) {
      co_await sleepFor(kSyncInterval);
      send({0, Type::Sync}, encodeSync(liveIds(Clock::now())));
    }
  }

  DialFunction dial_;
  TaskSet tasks_;
};

}  // namespace

std::string connectPath(std::string_view program) { return fmt::format("/v1-{}/connect", program); }

Task<DialResult> openWebSocket(std::unique_ptr<Stream> connection, const Url& server,
                               std::string program) {
  http::Request request{.target = server.path + connectPath(program),
                        .authority = server.authority.text()};
  const std::string acceptance = http::websocket::askToUpgrade(request);
  CO_TRY_ASSIGN(http::Response response,
                co_await http::exchangeHttp1(std::move(connection), std::move(request)));
  if (!response.switched) {
    const auto body = co_await http::readBody(response.body, http::kSmallMessage);
    co_return fail(kube::errorIn(response, body.value_or("")));
  }
  if (response.headers.get("sec-websocket-accept") != acceptance) {
    co_return fail(Fault::Broken, "the server's answer is not a WebSocket's");
  }
  co_return std::move(response.switched);
}

Task<Error> serveAgentEnd(std::unique_ptr<Stream> webSocket, DialFunction dial, Latch* closing) {
  AgentEnd end(*webSocket, std::move(dial), closing);
  co_return co_await end.run();
}

}  // namespace postern::tunnel::remotedialer
