#include "routing/pooled_connection.h"

#include <tuple>
#include <utility>
#include <vector>

#include "async/manual_clock.h"
#include "base/encoding.h"
#include "net/testing.h"
#include "net/tls/connection.h"

namespace postern::routing {
namespace {

class PooledConnections : protected ManualClock, public StreamTest {
 protected:
  static constexpr std::string_view kRequest = "GET / HTTP/1.1\r\nHost: pod\r\n\r\n";

  std::string helloOffering(std::string protocols) {
    auto [client, server] = unixPair();
    auto shaking =
        tls::Connection::connect(std::move(client), tls::Context::forClient(std::nullopt).value(),
                                 "pod", std::move(protocols));
    shaking.start();
    return std::string(await(server->read()).value().view());
  }

  // As the API server does, which then goes on reading.
  void openWith(std::string_view firstBytes) {
    reading_.cancelAll();
    awaySince_.reset();
    cut_.reset();
    std::tie(near_, far_) = unixPair();
    near_ = cutWhenUnanswered(std::move(near_), "shop", [this](const std::string& /*node*/) {
      if (!awaySince_) return Presence();
      return Presence{Presence::State::Detached, "no tunnel", Clock::now() - *awaySince_};
    });
    reading_.spawn(storeIn(cut_, readAll(*near_, 1024)));
    send(*near_, firstBytes);
  }

  void loseNode() { awaySince_ = Clock::now(); }
  bool isCutAfter(Duration duration) {
    await(advance(duration));
    return cut_.has_value();
  }

  std::optional<Clock::time_point> awaySince_;
  std::unique_ptr<Stream> near_;
  std::unique_ptr<Stream> far_;
  std::optional<Result<std::string>> cut_;
  TaskSet reading_;
};

TEST_F(PooledConnections, AreKnownByTheirWholeFirstMessage) {
  const std::string withoutProtocols =
      "160301002d010000290303" + std::string(64, '0') + "00000213010100";
  const std::vector<std::pair<std::string, Pooling>> cases{
      {std::string(kRequest), Pooling::Plain},
      {"GET / HTTP/1.1\r\nConnection: Upgrade\r\nUPGRADE: websocket\r\n\r\n", Pooling::None},
      {helloOffering("h2,http/1.1"), Pooling::Tls},
      {helloOffering("http/1.1,h2"), Pooling::Tls},
      {helloOffering("http/1.1"), Pooling::None},
      {helloOffering("h2c"), Pooling::None},
      {fromHex(withoutProtocols).value(), Pooling::None}};
  for (const auto& [message, pooling] : cases) {
    EXPECT_EQ(poolingOf(message), pooling);
    EXPECT_EQ(poolingOf(message.substr(0, message.size() - 1)), std::nullopt);
  }
  EXPECT_EQ(poolingOf("SSH-2.0-OpenSSH\r\n\r\n"), Pooling::None);
  EXPECT_EQ(poolingOf("\x16 is no record"), Pooling::None);
}

TEST_F(PooledConnections, ARequestThatCameBeforeTheLossWaitsFiveSecondsFromThat) {
  openWith(kRequest.substr(0, 10));
  send(*near_, kRequest.substr(10));
  EXPECT_FALSE(isCutAfter(1min));
  loseNode();
  EXPECT_FALSE(isCutAfter(4s));
  EXPECT_TRUE(isCutAfter(1s));
  EXPECT_THAT(cut_, testing::Optional(Fails(Fault::Unreachable, "node shop: no tunnel")));
  EXPECT_EQ(receive(*far_, kRequest.size()), kRequest);
}

TEST_F(PooledConnections, OneThatHasItsAnswerIsKeptUntilTheNextRequest) {
  openWith(kRequest);
  send(*far_, "HTTP/1.1 200 OK\r\n");
  loseNode();
  EXPECT_FALSE(isCutAfter(4min));
  send(*near_, kRequest);
  EXPECT_TRUE(isCutAfter(1s));
}

TEST_F(PooledConnections, TlsOutlastsAShortOutageButNotALongOne) {
  openWith(helloOffering("h2,http/1.1"));
  loseNode();
  EXPECT_FALSE(isCutAfter(29s));
  awaySince_.reset();
  EXPECT_FALSE(isCutAfter(1min));
  loseNode();
  EXPECT_TRUE(isCutAfter(30s));
}

TEST_F(PooledConnections, AnUpgradeIsNeverCut) {
  for (const std::string& first :
       {helloOffering("http/1.1"), std::string("GET / HTTP/1.1\r\nUpgrade: SPDY/3.1\r\n\r\n")}) {
    openWith(first);
    loseNode();
    send(*near_, kRequest);
    EXPECT_FALSE(isCutAfter(5min));
  }
}

}  // namespace
}  // namespace postern::routing
