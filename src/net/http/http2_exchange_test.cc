#include "net/http/http2_exchange.h"

#include <memory>
#include <optional>
#include <vector>

#include "async/manual_clock.h"
#include "base/scope_exit.h"
#include "net/testing.h"

namespace postern::http {
namespace {

class Http2 : public StreamTest {
 protected:
  Http2() {
    auto [near, far] = connectedPair();
    client_.emplace(std::move(near), Http2Limits());
    running_.spawn(
        storeIn(serverEnd_, serveHttp2(std::move(far), handler_, {.closing = &closing_})));
    running_.spawn(storeIn(clientEnd_, client_->run()));
  }

  Task<Response> answer(Request& request) {
    ++handlers_;
    const ScopeExit leave([this] { --handlers_; });
    if (request.target == "/hang") co_await forever();
    if (request.target == "/echo") co_return Response{.body = std::move(request.body)};
    if (request.target == "/heavy")
      co_return Response{.headers = {{"x", std::string(60'000, 'x')}},
                         .body = std::move(request.body)};
    if (request.target == "/canned" || request.isConnect()) co_return std::move(canned_);
    if (request.path() == "/mirror") {
      request.headers.add("x-target", request.target);
      co_return Response{.headers = request.headers};
    }
    if (request.target == "/early") co_return Response::text(403, "no need to go on");
    upload_ = co_await readBody(request.body, 99);
    co_return Response{.status = 204};
  }

  Task<Result<Response>> ask(std::string target, std::unique_ptr<Source> body = {},
                             Headers headers = {}) {
    return exchangeHttp2(client_.value(),
                         {"POST", std::move(target), "a", std::move(headers), std::move(body)});
  }

  Handler handler_ = std::bind_front(&Http2::answer, this);
  Latch closing_;
  int handlers_ = 0;
  Response canned_;
  std::optional<Result<std::string>> upload_;
  std::optional<Http2Session> client_;
  std::optional<Error> serverEnd_;
  std::optional<Error> clientEnd_;
  TaskSet running_;
};

TEST_F(Http2, BothBodiesFlowAtOnce) {
  auto [body, feeder] = connectedPair();
  const Response response = await(ask("/echo", std::move(body))).value();
  send(*feeder, "one");
  EXPECT_EQ(receive(*response.body, 3), "one");
  finish(*feeder);
  EXPECT_EQ(receiveAll(*response.body), "");
}

TEST_F(Http2, AnswerBeforeTheEndOfTheUploadArrivesWhole) {
  auto [body, feeder] = connectedPair();
  const Response response = await(ask("/early", std::move(body))).value();
  EXPECT_EQ(receiveAll(*response.body), "no need to go on");
}

TEST_F(Http2, CutUploadIsNeverTakenForWhole) {
  auto [body, feeder] = connectedPair();
  std::optional<Result<Response>> response;
  TaskSet asking;
  asking.spawn(storeIn(response, ask("/store", std::move(body))));
  send(*feeder, "half");
  awaitCondition([&] { return handlers_ == 1; });
  feeder.reset();
  awaitCondition([&] { return handlers_ == 0 && response; });
  EXPECT_FALSE(upload_ && upload_->has_value());
  EXPECT_THAT(response.value(), Fails(Fault::Broken, "reset"));
}

TEST_F(Http2, AnEndedStreamIsDeliveredAfterItsClientHasLeft) {
  auto [dialled, target] = connectedPair();
  Stream& toTarget = *dialled;
  canned_.switched = std::move(dialled);
  const std::string bulk(size_t{64} << 20, 'x');
  size_t queued = 0;
  await(race(feed(toTarget, bulk, queued), sleepFor(200ms)));  // The target is now behind.
  finish(*target);

  const Response response = await(exchangeHttp2(*client_, {"CONNECT", "a:1"})).value();
  auto& stream = dynamic_cast<Http2Stream&>(*response.switched);
  EXPECT_EQ(receiveAll(stream), "");
  send(stream, std::string(60'000, 'y') + "the end");
  finish(stream);
  EXPECT_THAT(await(stream.untilReceived()), Succeeds());
  client_->shutDown("done");
  awaitCondition([&] { return clientEnd_.has_value(); });
  EXPECT_TRUE(receiveAll(*target).value_or("").ends_with("the end"));
}

TEST_F(Http2, StatusBelow100IsNoAnswer) {
  using std::string_view_literals::operator""sv;
  auto [near, far] = connectedPair();
  Http2Session session(std::move(near), Http2Limits());
  std::optional<Error> end;
  std::optional<Result<Response>> response;
  TaskSet asking;
  asking.spawn(storeIn(response, exchangeHttp2(session, {"GET", "/", "a"})));
  asking.spawn(storeIn(end, session.run()));
  receive(*far, 1);
  send(*far, "\0\0\0\4\0\0\0\0\0"sv);            // SETTINGS
  send(*far, "\0\0\5\1\5\0\0\0\1\10\003050"sv);  // HEADERS
  awaitCondition([&] { return response.has_value(); });
  EXPECT_THAT(response.value(), Fails(Fault::Broken, "below 100"));
}

TEST_F(Http2, ResetCancelsItsHandler) {
  std::optional<Result<Response>> response;
  TaskSet asking;
  asking.spawn(storeIn(response, ask("/hang")));
  awaitCondition([&] { return handlers_ == 1; });
  asking.cancelAll();
  awaitCondition([&] { return handlers_ == 0; });
  EXPECT_EQ(client_->streamCount(), 0);
}

TEST_F(Http2, StoppingServerNeverCallsAStartedRequestSafeToRepeat) {
  std::optional<Result<Response>> response;
  TaskSet asking;
  asking.spawn(storeIn(response, ask("/hang")));
  awaitCondition([&] { return handlers_ == 1; });
  closing_.open();
  awaitCondition([&] { return response.has_value(); });
  EXPECT_THAT(response.value(), Fails(Fault::Broken, "stopping"));
}

TEST_F(Http2, LargeHeadsOfOpenResponsesFailNoOther) {
  std::vector<std::pair<std::unique_ptr<Stream>, Response>> open;
  while (open.size() < 50) {
    auto [body, feeder] = connectedPair();
    open.emplace_back(std::move(feeder), await(ask("/heavy", std::move(body))).value());
  }
  EXPECT_EQ(await(ask("/early")).value().status, 403);
}

TEST_F(Http2, OneConnectionCannotPinManyLargeHeads) {
  Headers headers;
  for (int i = 0; i < 100; ++i) headers.add("x-a", std::string(965, 'a'));
  std::vector<std::optional<Result<Response>>> responses(60);
  TaskSet asking;
  for (auto& response : responses) asking.spawn(storeIn(response, ask("/hang", {}, headers)));
  awaitCondition([&] { return responses.back().has_value(); });
  EXPECT_EQ(responses.back()->value().status, 429);
  EXPECT_EQ(responses.back()->value().headers.get("retry-after"), "1");
  EXPECT_EQ(handlers_, 51);  // Of 100 kB each, in 1 MiB and 250 times 16 KiB.
}

TEST_F(Http2, HeadOfAResponseThatHasBegunTakesNoRoom) {
  const Headers headers{{"authorization", std::string(200'000, 't')}};
  std::vector<std::pair<std::unique_ptr<Stream>, Response>> open;
  while (open.size() < 30) {
    auto [body, feeder] = connectedPair();
    open.emplace_back(std::move(feeder), await(ask("/echo", std::move(body), headers)).value());
    ASSERT_EQ(open.back().second.status, 200);
  }
}

TEST_F(Http2, LongValuesArriveWholeBothWaysAndLeaveTheTablesInStep) {
  std::string everyByte;
  for (int byte = ' '; byte < 256; ++byte)
    everyByte += static_cast<char>(byte == 0x7f ? '\t' : byte);
  // The first is shorter in Huffman's code, and the second is sent as it is.
  const Headers headers{{"x-before", "1"},
                        {"x-coded", std::string(300'000, 'a') + everyByte},
                        {"x-plain", std::string(100'000, '~')},
                        {"x-after", "2 "}};
  const std::string target = "/mirror?" + std::string(500'000, 'q');
  for (int round = 0; round < 2; ++round) {
    const Response response = await(ask(target, {}, headers)).value();
    EXPECT_TRUE(response.headers.get("x-target") == target);
    for (const Header header : headers)
      EXPECT_TRUE(response.headers.get(header.name) == header.value) << header.name;
  }
}

TEST_F(Http2, WhatNghttp2CannotSeeOfALongValueIsCheckedToo) {
  const std::string start(200'000, '0');
  EXPECT_THAT(await(ask("/store", {}, {{"x", start + "\r\ny: z"}})),
              Fails(Fault::Broken, "PROTOCOL"));
  EXPECT_THAT(await(ask("/" + start + " HTTP/1.1")), Fails(Fault::Broken, "PROTOCOL"));
  EXPECT_THAT(await(ask("/store", {}, {{"content-length", start + "5"}})),
              Fails(Fault::Broken, "PROTOCOL"));
  EXPECT_EQ(await(ask("/store")).value().status, 204);
}

TEST_F(Http2, HeadPastTheLimitGets431AndItsConnectionLivesOn) {
  const Response response =
      await(ask("/store", {}, {{"x", std::string(kLargestHead, 'x')}})).value();
  EXPECT_EQ(response.status, 431);
  EXPECT_EQ(receiveAll(*response.body), "the HTTP head is larger than 1048576 bytes");
  EXPECT_EQ(await(ask("/store")).value().status, 204);
}

TEST_F(Http2, RefusedHeadsAreFreedThoughTheirAnswersAreNotRead) {
  auto [near, far] = connectedPair();
  Http2Session session(std::move(near), {.firstWindow = 1});
  std::optional<Error> serverEnd;
  std::optional<Error> clientEnd;
  TaskSet running;
  running.spawn(storeIn(serverEnd, serveHttp2(std::move(far), handler_, {})));
  running.spawn(storeIn(clientEnd, session.run()));
  const std::string target = "/" + std::string(900'000, '~');
  const Headers tooMuch{{"x", std::string(200'000, '~')}};
  std::vector<Response> unread;
  while (unread.size() < 5) {
    unread.push_back(await(exchangeHttp2(session, {"GET", target, "a", tooMuch})).value());
    ASSERT_EQ(unread.back().status, 431);
  }
  EXPECT_EQ(await(exchangeHttp2(session, {"GET", target, "a"})).value().status, 204);
}

TEST_F(Http2, HeadThatUnpacksFarPastTheLimitEndsThatStreamAlone) {
  Headers headers;
  for (int i = 0; i < 50'000; ++i) headers.add("x-a", "0123456789abcdef");
  EXPECT_THAT(await(ask("/store", {}, headers)), Fails(Fault::Broken, "ENHANCE_YOUR_CALM"));
  EXPECT_EQ(await(ask("/store")).value().status, 204);
}

TEST_F(Http2, FieldWithAControlCharacterIsNeverDroppedInSilence) {
  EXPECT_THAT(await(ask("/store", {}, {{"impersonate-user", "b\1b"}})),
              Fails(Fault::Broken, "PROTOCOL"));
  EXPECT_FALSE(upload_);
}

TEST_F(Http2, MalformedResponseFailsAloneAndNeverLooksWhole) {
  const auto outcomeOf = [&](Response given) -> Result<std::string> {
    canned_ = std::move(given);
    TRY_ASSIGN(const Response response, await(ask("/canned")));
    return await(readBody(response.body, 99));
  };
  const auto with = [](Headers headers) {
    return Response{.headers = std::move(headers), .body = sourceOf("abc")};
  };
  const auto malformed = Fails(Fault::Broken, "malformed");
  EXPECT_THAT(outcomeOf(with({{"content-length", "2"}})), malformed);
  EXPECT_THAT(outcomeOf(with({{"content-length", "4"}})), malformed);
  EXPECT_THAT(outcomeOf(with({{"content-length", "3"}, {"content-length", "3"}})), malformed);
  EXPECT_THAT(outcomeOf(with({{"transfer-encoding", "chunked"}})), malformed);
  EXPECT_THAT(outcomeOf(with({{"x", "a\r\nb: c"}})), malformed);
  EXPECT_THAT(outcomeOf(with({{":status", "500"}})), malformed);
  EXPECT_THAT(outcomeOf({.headers = {{"content-length", "1"}}}), malformed);
  EXPECT_THAT(outcomeOf({.status = 103}), malformed);
  EXPECT_EQ(outcomeOf(with({{"content-length", "3"}})), "abc");
}

TEST_F(Http2, FramesThatWereOnTheirWayToAResetStreamDoNotEndTheConnection) {
  using std::string_view_literals::operator""sv;
  auto [near, far] = connectedPair();
  Http2Session session(std::move(near), Http2Limits());
  std::optional<Error> end;
  std::optional<Result<Response>> cancelled;
  std::optional<Result<Response>> other;
  TaskSet running;
  running.spawn(storeIn(cancelled, exchangeHttp2(session, {"GET", "/", "a"})));
  running.spawn(storeIn(other, exchangeHttp2(session, {"GET", "/", "a"})));
  running.spawn(storeIn(end, session.run()));
  receive(*far, 1);
  send(*far, "\0\0\0\4\0\0\0\0\0"sv);      // SETTINGS
  send(*far, "\0\0\1\1\4\0\0\0\1\x88"sv);  // HEADERS
  awaitCondition([&] { return cancelled.has_value(); });
  cancelled.reset();
  for (std::string sent; !sent.contains("\0\0\4\3\0\0\0\0\1"sv);)
    sent += receive(*far, 1);  // RST_STREAM
  std::string late;
  for (int i = 0; i < 3000; ++i) late += "\0\0\1\0\0\0\0\0\1x"sv;  // DATA
  send(*far, late.append("\0\0\1\1\5\0\0\0\3\x88"sv));
  awaitCondition([&] { return other.has_value(); });
  EXPECT_THAT(other.value(), Succeeds());
}

// Two streams with wide windows. The clock stands still, so that no write counts as slow.
class Http2Batches : protected ManualClock, public StreamTest {
 protected:
  class MeasuredStream final : public Stream {
   public:
    MeasuredStream(std::unique_ptr<Stream> stream, std::vector<size_t>& writes)
        : stream_(std::move(stream)), writes_(writes) {}

    Task<Result<Bytes>> read() override { return stream_->read(); }
    Task<Result<>> write(Bytes bytes) override {
      writes_.push_back(bytes.size());
      return stream_->write(std::move(bytes));
    }
    Task<Result<>> closeWrite() override { return stream_->closeWrite(); }
    Task<Error> untilUnwritable() override { return stream_->untilUnwritable(); }

   private:
    std::unique_ptr<Stream> stream_;
    std::vector<size_t>& writes_;
  };

  Http2Batches() {
    auto [near, far] = unixPair();
    client_.emplace(std::make_unique<MeasuredStream>(std::move(near), writes_), Http2Limits());
    server_.emplace(
        std::move(far), Http2Limits{.firstWindow = 1024 * 1024},
        [this](std::unique_ptr<Http2Stream> stream) { accepted_.push_back(std::move(stream)); });
    running_.spawn(storeIn(end_, race(client_->run(), server_->run())));
    first_ = client_->open({"CONNECT", "a:1", "", noHeaders_}, false).value();
    second_ = client_->open({"CONNECT", "a:2", "", noHeaders_}, false).value();
    EXPECT_THAT(await(first_->untilReceived()), Succeeds());
    await(advance(0s));
    writes_.clear();
  }

  Headers noHeaders_;
  std::vector<size_t> writes_;
  std::optional<Http2Session> client_;
  std::optional<Http2Session> server_;
  std::vector<std::unique_ptr<Http2Stream>> accepted_;
  std::unique_ptr<Http2Stream> first_;
  std::unique_ptr<Http2Stream> second_;
  std::optional<Error> end_;
  TaskSet running_;
};

TEST_F(Http2Batches, AShortTailSharesTheWriteOfAFullBatch) {
  send(*first_, std::string(Bytes::kBatch + 26, 'x'));
  EXPECT_THAT(writes_, testing::ElementsAre(testing::Gt(Bytes::kBatch + 26)));
}

TEST_F(Http2Batches, ABatchOfSeveralStreamsStaysInItsBuffer) {
  std::optional<Result<>> written;
  TaskSet writing;
  writing.spawn(storeIn(written, first_->write(Bytes(std::string(10'000, 'x')))));
  const std::string bulk(Bytes::kBatch, 'y');
  send(*second_, bulk);
  EXPECT_THAT(writes_, testing::Each(testing::Le(Bytes::kBatch + 1024)));
  EXPECT_TRUE(receive(*accepted_.at(1), bulk.size()) == bulk);
}

TEST_F(Http2Batches, AStreamKnowsWhenAnotherHasSomethingToSend) {
  EXPECT_FALSE(first_->isAboutToSend());
  second_.reset();
  EXPECT_TRUE(first_->isAboutToSend());
}

}  // namespace
}  // namespace postern::http
