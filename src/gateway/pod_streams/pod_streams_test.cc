#include <map>
#include <string>

#include "async/manual_clock.h"
#include "gateway/pod_streams/command_stream.h"
#include "gateway/pod_streams/cut_detector.h"
#include "net/http/websocket.h"
#include "net/testing.h"

namespace postern::gateway::pod_streams {
namespace {

using namespace std::string_literals;
using http::websocket::Opcode;
using http::websocket::Role;
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr std::string_view kSuccess = R"({"metadata":{},"status":"Success"})";
const std::string kNormalClose = "\x88\x02\x03\xe8";
const std::string kSpdyPing = "\x80\x03\x00\x06\x00\x00\x00\x04\x00\x00\x00\x01"s;
const std::string kClientHello = "\x16\x03\x01\x02h2\x08http/1.1";
const std::string kCloseNotify = "\x17\x03\x03\x00\x13"s + std::string(19, 'x');

std::string webSocketFrame(Role sender, Opcode opcode, std::string_view payload) {
  Bytes frame;
  http::websocket::appendFrame(frame, sender, opcode, payload);
  return std::string(frame.view());
}

std::string outputFrame(Framing framing) {
  return framing == Framing::Spdy ? "\0\0\0\x03\0\0\0\x05hello"s
                                  : webSocketFrame(Role::Server, Opcode::Binary, "\x01hello");
}

std::string successFrame(Framing framing) {
  return std::string(statusFrame(framing, kSuccess).view());
}

TEST(FrameSplitting, FindsTheSameFramesHoweverTheyArrive) {
  const std::string large(3 * FrameSplitter::kLargestHeld, '\x03');
  const std::string wire = outputFrame(Framing::WebSocket) +
                           webSocketFrame(Role::Server, Opcode::Binary, "\x01" + large) +
                           successFrame(Framing::WebSocket) + kNormalClose;
  for (const size_t step : {size_t{3}, size_t{1000}, wire.size()}) {
    FrameSplitter splitter(Framing::WebSocket);
    std::map<FrameSplitter::Kind, std::string> found;
    std::string all;
    for (size_t at = 0; at < wire.size(); at += step) {
      splitter.feed(Bytes(std::string_view(wire).substr(at, step)));
      while (const auto piece = splitter.next()) {
        found[piece->kind] += piece->bytes.view();
        all += piece->bytes.view();
      }
    }
    EXPECT_TRUE(all == wire);
    EXPECT_EQ(found[FrameSplitter::Kind::Status], successFrame(Framing::WebSocket));
    EXPECT_EQ(found[FrameSplitter::Kind::Close], kNormalClose);
  }
}

class PodStreams : public StreamTest {
 protected:
  // The gateway's end, and the API server's.
  Pair command(Framing framing) {
    auto [near, far] = connectedPair();
    return {wrapCommandStream(std::move(near), framing), std::move(far)};
  }

  // The API server's dial, once it has been used, and the kubelet's end.
  Pair dial(std::string node = "shop") { return dialThrough(dials_, std::move(node)); }

  Pair dialThrough(EgressDials& server, std::string node = "shop") {
    auto [near, kubelet] = connectedPair();
    auto watched = server.watch(std::move(near), std::move(node));
    send(*watched, kClientHello);
    EXPECT_EQ(receive(*kubelet, kClientHello.size()), kClientHello);
    send(*kubelet, "hello");
    EXPECT_EQ(receive(*watched, 5), "hello");
    return {std::move(watched), std::move(kubelet)};
  }

  void cut(Pair& dialled) {
    dialled.second.reset();
    EXPECT_FALSE(receiveAll(*dialled.first));
  }

  CutDetector detectorFor(std::string target) {
    request_ = {.target = "/api/v1/namespaces/a/pods/b/" + target,
                .headers = {{"sec-websocket-protocol", "v5.channel.k8s.io"}}};
    const auto info = kube::RequestInfo::parse("GET", request_.target).value();
    EXPECT_TRUE(CutDetector::appliesTo(info));
    return {info, request_, dials_, "shop"};
  }

  static http::Response logResponse(CutDetector& detector) {
    http::Response response{.body = sourceOf("first\n")};
    detector.watch(response);
    return response;
  }

  // Accepts the version that was asked for.
  http::Response switchProtocols(CutDetector& detector, std::unique_ptr<Stream> upstream) const {
    http::Response response{
        .status = 101,
        .headers = {{"upgrade", "websocket"},
                    {"sec-websocket-protocol", request_.headers.get("sec-websocket-protocol")}},
        .switched = std::move(upstream)};
    detector.watch(response);
    return response;
  }

  EgressDials dials_;
  http::Request request_;
};

TEST_F(PodStreams, AWholeCommandPassesUnchanged) {
  for (const Framing framing : {Framing::WebSocket, Framing::Spdy}) {
    auto [guarded, server] = command(framing);
    const std::string wire = outputFrame(framing) + successFrame(framing) +
                             (framing == Framing::WebSocket ? kNormalClose : "");
    send(*server, wire);
    finish(*server);
    EXPECT_EQ(receiveAll(*guarded), wire);
  }
}

TEST_F(PodStreams, ACutWithinAFrameGivesAFailureInItsPlace) {
  for (const Framing framing : {Framing::WebSocket, Framing::Spdy}) {
    auto [guarded, server] = command(framing);
    send(*server, outputFrame(framing) + successFrame(framing).substr(0, 20));
    server.reset();
    FrameSplitter client(framing);
    client.feed(Bytes(receiveAll(*guarded).value()));
    EXPECT_EQ(client.next().value().bytes.view(), outputFrame(framing));
    const auto status = client.next().value();
    EXPECT_EQ(status.kind, FrameSplitter::Kind::Status);
    EXPECT_THAT(status.bytes.view(), AllOf(HasSubstr("Failure"), HasSubstr("reset by peer")));
  }
}

TEST_F(PodStreams, ANormalCloseWithNoStatusIsAFailure) {
  auto [guarded, server] = command(Framing::WebSocket);
  send(*server, kNormalClose);
  finish(*server);
  EXPECT_THAT(receiveAll(*guarded).value(), AllOf(HasSubstr("Failure"), EndsWith(kNormalClose)));
}

TEST_F(PodStreams, PingsGoNoFurtherWhileTheClientIsBehind) {
  for (const Framing framing : {Framing::WebSocket, Framing::Spdy}) {
    const bool isSpdy = framing == Framing::Spdy;
    auto [guarded, server] = command(framing);
    send(*guarded, isSpdy ? kSpdyPing : webSocketFrame(Role::Client, Opcode::Ping, "hi"));
    EXPECT_EQ(receive(*guarded, 1), isSpdy ? kSpdyPing : "\x8a\x02hi");
    send(*guarded, outputFrame(framing));
    finish(*guarded);
    EXPECT_EQ(receiveAll(*server), outputFrame(framing));
  }
}

TEST_F(PodStreams, ASilentWebSocketsPingIsAnsweredAndAlsoGoesThrough) {
  auto [guarded, server] = command(Framing::WebSocket);
  std::optional<Result<Bytes>> output;
  TaskSet reading;
  reading.spawn(storeIn(output, guarded->read()));
  const std::string ping = webSocketFrame(Role::Client, Opcode::Ping, "hi");
  send(*guarded, ping);
  EXPECT_THAT(receive(*server, ping.size()), StartsWith(ping));
  awaitCondition([&] { return output.has_value(); });
  EXPECT_EQ(output.value().value().view(), "\x8a\x02hi");
}

TEST_F(PodStreams, SpdysPingsGoThroughWhileTheCommandIsSilent) {
  auto [guarded, server] = command(Framing::Spdy);
  std::optional<Result<Bytes>> output;
  TaskSet reading;
  reading.spawn(storeIn(output, guarded->read()));
  send(*guarded, kSpdyPing);
  EXPECT_EQ(receive(*server, kSpdyPing.size()), kSpdyPing);
}

TEST_F(PodStreams, ACommandWithNoInputBypassesTheApiServersTranslation) {
  CutDetector detector = detectorFor("exec?stdout=true&stdin=false");
  EXPECT_EQ(request_.headers.get("sec-websocket-protocol"), "v4.channel.k8s.io");
  EXPECT_EQ(switchProtocols(detector, connectedPair().first).headers.get("sec-websocket-protocol"),
            "v5.channel.k8s.io");
}

TEST_F(PodStreams, ASuccessAfterTheKubeletsDialWasCutBecomesAFailure) {
  CutDetector detector = detectorFor("exec?stdout=true&stdin=true");
  EXPECT_EQ(request_.headers.get("sec-websocket-protocol"), "v5.channel.k8s.io");
  auto [near, server] = connectedPair();
  const http::Response response = switchProtocols(detector, std::move(near));
  Pair dialled = dial();
  cut(dialled);
  send(*server, outputFrame(Framing::WebSocket) + successFrame(Framing::WebSocket) + kNormalClose);
  finish(*server);
  EXPECT_THAT(receiveAll(*response.switched).value(),
              AllOf(StartsWith(outputFrame(Framing::WebSocket)), HasSubstr("node was cut"),
                    Not(HasSubstr("Success"))));
}

TEST_F(PodStreams, ALogFailsIfThePooledDialThatCarriedItWasCut) {
  Pair pooled = dial();
  CutDetector detector = detectorFor("log");
  send(*pooled.first, "request");
  const http::Response response = logResponse(detector);
  cut(pooled);
  EXPECT_EQ(receive(*response.body, 6), "first\n");
  EXPECT_THAT(receiveAll(*response.body), Fails(Fault::Broken, "node was cut"));
}

TEST_F(PodStreams, ALogIsWholeIfOnlyOtherDialsWereCut) {
  Pair earlier = dial();
  CutDetector detector = detectorFor("log");
  const http::Response response = logResponse(detector);
  Pair later = dial();
  send(*earlier.first, "another request");
  cut(earlier);
  cut(later);
  EXPECT_EQ(receiveAll(*response.body), "first\n");
}

TEST_F(PodStreams, ACutCountsUnlessItsDialIsKnownToLeadToAnotherNode) {
  for (const std::string node : {"farm", ""}) {
    CutDetector detector = detectorFor("log");
    Pair dialled = dial(node);
    const http::Response response = logResponse(detector);
    cut(dialled);
    EXPECT_EQ(receiveAll(*response.body).has_value(), node == "farm");
  }
}

TEST_F(PodStreams, AResetAfterTheKubeletsCloseNotifyIsNoCut) {
  ManualClock clock;
  CutDetector detector = detectorFor("log");
  Pair dialled = dial();
  const http::Response response = logResponse(detector);
  await(clock.advance(1ms));
  send(*dialled.second, kCloseNotify);
  cut(dialled);
  EXPECT_EQ(receiveAll(*response.body), "first\n");
}

TEST_F(PodStreams, ACutThatTheResponseHasLongOutlivedWasAnothers) {
  EgressDials::Candidates candidates(dials_, /*onlyNew=*/true);
  Pair dialled = dial();
  cut(dialled);
  candidates.noteWaitSince(Clock::now() - 6s);
  candidates.noteWaitSince(Clock::now() - 6s);
  EXPECT_FALSE(await(candidates.checkWhole()));
  candidates.noteWaitSince(Clock::now() - 6s);
  candidates.noteWaitSince(Clock::now() - 6s);
  EXPECT_THAT(await(candidates.checkWhole()), Succeeds());
}

TEST_F(PodStreams, AnOrderlyCloseIsACutUnlessCloseNotifyCameBeforeIt) {
  ManualClock clock;
  for (const bool isNotified : {false, true}) {
    const EgressDials::Candidates candidates(dials_, /*onlyNew=*/true);
    Pair dialled = dial();
    await(clock.advance(1ms));
    send(*dialled.second, isNotified ? kCloseNotify : kCloseNotify + "more");
    finish(*dialled.second);
    EXPECT_THAT(receiveAll(*dialled.first), Succeeds());
    EXPECT_EQ(await(candidates.checkWhole()).has_value(), isNotified);
  }
}

TEST_F(PodStreams, TwoBytesOfOutputLongBeforeTheCloseAreNoCloseNotify) {
  ManualClock clock;
  const EgressDials::Candidates candidates(dials_, /*onlyNew=*/true);
  Pair dialled = dial();
  send(*dialled.second, kCloseNotify);
  EXPECT_EQ(receive(*dialled.first, kCloseNotify.size()), kCloseNotify);
  std::optional<Result<Bytes>> end;
  TaskSet reading;
  reading.spawn(storeIn(end, dialled.first->read()));
  await(clock.advance(1100ms));
  finish(*dialled.second);
  awaitCondition([&] { return end.has_value(); });
  EXPECT_FALSE(await(candidates.checkWhole()));
}

TEST_F(PodStreams, ACloseAfterTheApiServersOwnIsNoCut) {
  const EgressDials::Candidates candidates(dials_, /*onlyNew=*/true);
  Pair dialled = dial();
  finish(*dialled.first);
  finish(*dialled.second);
  EXPECT_THAT(receiveAll(*dialled.first), Succeeds());
  EXPECT_THAT(await(candidates.checkWhole()), Succeeds());
}

TEST_F(PodStreams, ADialThatWasNeverAnsweredCarriedNothing) {
  const EgressDials::Candidates candidates(dials_, /*onlyNew=*/false);
  auto [near, far] = connectedPair();
  Pair dialled{dials_.watch(std::move(near), "shop"), std::move(far)};
  send(*dialled.first, kClientHello);
  cut(dialled);
  EXPECT_THAT(await(candidates.checkWhole()), Succeeds());
}

class PodStreamsInOutage : protected ManualClock, public PodStreams {};

TEST_F(PodStreamsInOutage, ALogFailsIfTheApiServerThenClosesADialOnWhichItHadNoAnswer) {
  for (const bool isAnswered : {false, true}) {
    CutDetector detector = detectorFor("log");
    Pair dialled = dial();
    Pair body = unixPair();
    http::Response response{.body = std::move(body.first)};
    detector.watch(response);
    std::optional<Result<Bytes>> end;
    std::optional<Result<Bytes>> answer;
    TaskSet reading;
    reading.spawn(storeIn(end, response.body->read()));
    reading.spawn(storeIn(answer, dialled.first->read()));

    send(*dialled.first, "ping");
    if (isAnswered) {
      send(*dialled.second, "pong");
      awaitCondition([&] { return answer.has_value(); });
    }
    await(advance(15s));
    finish(*body.second);
    await(advance(1ms));
    finish(*dialled.first);
    await(advance(1s));
    EXPECT_EQ(end.value().has_value(), isAnswered);
  }
}

TEST_F(PodStreamsInOutage, SoItDoesIfThePongWasBehindTheLinesThatTheOutageKept) {
  for (const Duration closesAfter : {2s, 90s}) {
    CutDetector detector = detectorFor("log");
    Pair dialled = dial();
    Pair body = unixPair();
    http::Response response{.body = std::move(body.first)};
    detector.watch(response);
    std::optional<Result<std::string>> log;
    std::optional<Result<Bytes>> kept;
    TaskSet reading;
    reading.spawn(storeIn(log, readAll(*response.body, 100)));
    reading.spawn(storeIn(kept, dialled.first->read()));

    send(*dialled.first, "ping");
    await(advance(33s));
    send(*dialled.second, "lines");
    awaitCondition([&] { return kept.has_value(); });
    send(*body.second, "lines");
    await(advance(closesAfter));
    finish(*body.second);
    await(advance(1ms));
    finish(*dialled.first);
    await(advance(1s));
    EXPECT_EQ(log.value().has_value(), closesAfter > kLongestWaitForPong);
  }
}

class PodStreamsWithPeer : public PodStreams {
 protected:
  PodStreamsWithPeer() {
    dials_.usePeers([this](const std::string&, Clock::time_point) { return askPeer(); });
  }

  // It tells of every cut, and a little late.
  Task<PeerCuts> askPeer() {
    co_await sleepFor(1ms);
    const auto now = Clock::now();
    const json::Value answer = peer_.listCuts("", {}).value();
    co_return PeerCuts{CutLog::decode(answer, now, Clock::now()), unanswered_};
  }

  EgressDials peer_;
  std::optional<Error> unanswered_;
};

TEST_F(PodStreamsWithPeer, ALogFailsIfItsPooledDialWasCutThere) {
  Pair pooled = dialThrough(peer_);
  CutDetector detector = detectorFor("log");
  send(*pooled.first, "request");
  const http::Response response = logResponse(detector);
  cut(pooled);
  EXPECT_THAT(receiveAll(*response.body), Fails(Fault::Broken, "node was cut"));
}

TEST_F(PodStreamsWithPeer, ASuccessWaitsForTheAnswerAndOutlastsACancelledRead) {
  auto [near, server] = connectedPair();
  const auto guarded = wrapCommandStream(std::move(near), Framing::WebSocket,
                                         std::make_unique<EgressDials::Candidates>(dials_, true));
  Pair dialled = dialThrough(peer_);
  cut(dialled);
  send(*server, outputFrame(Framing::WebSocket) + successFrame(Framing::WebSocket) + kNormalClose);
  finish(*server);
  EXPECT_EQ(receive(*guarded, 1), outputFrame(Framing::WebSocket));
  std::optional<Result<Bytes>> early;
  TaskSet().spawn(storeIn(early, guarded->read()));
  EXPECT_FALSE(early.has_value());
  EXPECT_THAT(receiveAll(*guarded).value(),
              AllOf(HasSubstr("node was cut"), Not(HasSubstr("Success"))));
}

TEST_F(PodStreamsWithPeer, ACutThereCountsOnlyIfItsDialWasInUseAsTheRequestBegan) {
  const auto now = Clock::now();
  const auto isWhole = [&](bool onlyNew, const Cut& told) {
    dials_.usePeers([&](const std::string&, Clock::time_point) {
      return then<PeerCuts>(sleepFor(0s), {{told}});
    });
    EgressDials::Candidates candidates(dials_, onlyNew, "shop");
    candidates.stopCollecting();
    return await(candidates.checkWhole()).has_value();
  };
  EXPECT_FALSE(isWhole(false, {"shop", now - 1h, now + 1h, now + 1h}));
  EXPECT_TRUE(isWhole(true, {"shop", now - 1h, now + 1h, now + 1h}));
  EXPECT_TRUE(isWhole(false, {"farm", now - 1h, now + 1h, now + 1h}));
  EXPECT_TRUE(isWhole(false, {"shop", now - 1h, now - 1s, now + 1h}));
  EXPECT_TRUE(isWhole(true, {"shop", now + 1h, now + 1h, now + 1h}));
  EXPECT_FALSE(isWhole(true, {"shop", now + 1h, now + 1h, now + 1h, /*uncertainty=*/1h}));
}

TEST_F(PodStreamsWithPeer, ItsSilenceFailsNothingWhileEveryRequestHasHadADialHere) {
  unanswered_ = Error{Fault::Broken, "the link was lost"};
  const EgressDials::Candidates carried(dials_, /*onlyNew=*/true);
  const Pair dialled = dial();
  EXPECT_THAT(await(carried.checkWhole()), Succeeds());
  const EgressDials::Candidates other(dials_, /*onlyNew=*/true);
  EXPECT_THAT(await(other.checkWhole()), Fails(Fault::Broken, "the link was lost"));
}

TEST_F(PodStreamsWithPeer, OnceOneHasHadNoneADialHereDoesNotExcuseItsSilence) {
  const EgressDials::Candidates earlier(dials_, /*onlyNew=*/true);
  EXPECT_THAT(await(earlier.checkWhole()), Succeeds());
  const EgressDials::Candidates candidates(dials_, /*onlyNew=*/true);
  const Pair anotherRequests = dial();
  unanswered_ = Error{Fault::Broken, "the link was lost"};
  EXPECT_THAT(await(candidates.checkWhole()), Fails(Fault::Broken, "the link was lost"));
}

TEST(CutLog, GivesANodesLatestCutsOnTheAskersClock) {
  const Clock::time_point there(100h);
  const Clock::time_point here(5h);
  CutLog log;
  log.add({"shop", there - 9s, there - 9s, there - 9s});
  log.add({"farm", there - 3s, there - 2s, there - 1s});
  log.add({"shop", there - 3s, there - 2s, there - 1s});
  const auto cuts = CutLog::decode(log.encode("shop", there - 5s, there).value(), here - 7ms, here);
  ASSERT_EQ(cuts.size(), 1U);
  EXPECT_EQ(cuts[0].firstWrite, here - 3s);
  EXPECT_EQ(cuts[0].lastWrite, here - 2s);
  EXPECT_EQ(cuts[0].at, here - 1s);
  EXPECT_EQ(cuts[0].uncertainty, 7ms);
}

TEST(CutLog, DoesNotAnswerForATimeThatItHasForgotten) {
  const Clock::time_point start(1h);
  CutLog log;
  log.add({.node = "shop", .at = start});
  for (size_t i = 0; i < CutLog::kMostCuts; ++i) log.add({.node = "farm", .at = start + 2s});
  EXPECT_THAT(log.encode("shop", start, start + 3s), Fails(Fault::TooLarge, "1024"));
  EXPECT_THAT(log.encode("unharmed", start, start + 3s), Succeeds());
  EXPECT_THAT(log.encode("shop", start + 1s, start + 3s), Succeeds());
}

}  // namespace
}  // namespace postern::gateway::pod_streams
