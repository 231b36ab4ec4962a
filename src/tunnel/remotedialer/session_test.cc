#include "tunnel/remotedialer/session.h"

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "async/manual_clock.h"
#include "net/testing.h"
#include "tunnel/remotedialer/agent_end.h"
#include "tunnel/remotedialer/server_end.h"

namespace postern::tunnel::remotedialer {
namespace {

// The rules about time. Unless a test starts the real agent's end, it plays the agent.
class RemotedialerSession : public StreamTest {
 protected:
  static constexpr int64_t kFirstId = 2;

  RemotedialerSession() { running_.spawn(storeIn(serverEnd_, server_.run())); }

  std::unique_ptr<Stream> open() { return await(server_.dial({"localhost", 80})).value(); }

  // Returns once the server has acted on it.
  void agentSends(Head head, std::string_view payload) {
    Bytes frame;
    http::websocket::appendFrame(frame, http::websocket::Role::Client,
                                 http::websocket::Opcode::Binary, head.encode(1), payload);
    send(*link_.second, frame.view());
    pass(0s);
  }

  void expectDelivery(int64_t id, Stream& stream) {
    agentSends({id, Type::Data}, "alive");
    EXPECT_EQ(receive(stream, 5), "alive");
  }

  void pass(Duration duration) { await(clock_.advance(duration)); }

  Task<DialResult> dialForServer(HostPort /*target*/) { co_return std::move(target_.first); }

  void startAgent(std::unique_ptr<Stream> link) {
    const auto dial = std::bind_front(&RemotedialerSession::dialForServer, this);
    running_.spawn(storeIn(agentEnd_, serveAgentEnd(std::move(link), dial)));
  }

  ManualClock clock_;
  Pair link_ = unixPair();
  Pair target_ = unixPair();
  ServerEnd server_{*link_.first, "shop"};
  std::optional<Error> serverEnd_;
  std::optional<Error> agentEnd_;
  TaskSet running_;
};

TEST_F(RemotedialerSession, EitherEndDropsAPeerAfter25SecondsOfSilence) {
  auto [toServer, mutedServer] = unixPair();
  startAgent(std::move(toServer));
  const auto stream = open();
  pass(24s);
  EXPECT_FALSE(serverEnd_ || agentEnd_);
  pass(2s);
  EXPECT_EQ(serverEnd_.value().message, "the peer was silent for 25s");
  EXPECT_EQ(agentEnd_.value().message, "the peer was silent for 25s");
  EXPECT_THAT(receiveAll(*stream), Fails(Fault::Broken, "silent"));
}

TEST_F(RemotedialerSession, AnIdleTunnelAndItsStreamOutlastManyPingsAndSyncs) {
  startAgent(std::move(link_.second));
  const auto stream = open();
  pass(5min);
  EXPECT_FALSE(serverEnd_ || agentEnd_);
  send(*stream, "ping");
  EXPECT_EQ(receive(*target_.second, 4), "ping");
}

TEST_F(RemotedialerSession, AStreamThatASyncLeavesOutIsCutButNotWhileItIsYoung) {
  const auto ended = open();
  const auto listed = open();
  const auto forgotten = open();
  agentSends({kFirstId, Type::Data}, "unread");
  agentSends({kFirstId, Type::Error}, kCleanEnd);

  pass(9s);
  agentSends({0, Type::Sync}, encodeSync({}));
  expectDelivery(kFirstId + 2, *forgotten);

  pass(1s);
  agentSends({0, Type::Sync}, encodeSync({kFirstId + 1, 999}));
  EXPECT_THAT(receiveAll(*forgotten), Fails(Fault::Broken, "no longer has the stream"));
  expectDelivery(kFirstId + 1, *listed);
  // The agent is done with this one, but its reader is not.
  EXPECT_EQ(receiveAll(*ended), "unread");
}

TEST_F(RemotedialerSession, AfterTheClientsEndAnAnswerMayPauseForUnderTenSeconds) {
  const auto stream = open();
  finish(*stream);
  std::optional<Result<std::string>> answer;
  TaskSet reading;
  reading.spawn(storeIn(answer, readAll(*stream, 99)));
  for (int pause = 0; pause < 3; ++pause) {
    pass(9s);
    agentSends({kFirstId, Type::Data}, "more");
  }
  EXPECT_FALSE(answer);
  pass(10s);
  EXPECT_THAT(answer.value(), Fails(Fault::Broken, "cannot half-close"));
}

}  // namespace
}  // namespace postern::tunnel::remotedialer
