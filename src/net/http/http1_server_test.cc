#include "net/http/http1_server.h"

#include "net/http/http1_client.h"
#include "net/testing.h"

namespace postern::http {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class Http1 : public StreamTest {
 protected:
  Http1() {
    auto [client, accepted] = connectedPair();
    client_ = std::move(client);
    std::tie(inner_, backend_) = connectedPair();
    serving_.spawn(storeIn(end_, serveHttp1(std::move(accepted), handler_)));
  }

  Task<Response> answer(Request& request) {
    if (request.target == "/stream") co_return Response{.body = std::move(inner_)};
    if (request.target == "open:1") co_return Response{.switched = std::move(inner_)};
    if (request.isConnect()) co_return Response::failure({Fault::Forbidden, "no\r\nX-Forged: 1"});
    co_return Response::text(200, (co_await readBody(request.body, 99)).value() + request.target);
  }

  Handler handler_ = std::bind_front(&Http1::answer, this);
  std::unique_ptr<Stream> client_;
  std::unique_ptr<Stream> inner_;
  std::unique_ptr<Stream> backend_;
  std::optional<Error> end_;
  TaskSet serving_;
};

TEST_F(Http1, AnswersPipelinedRequestsInOrder) {
  send(*client_,
       "POST /1 HTTP/1.1\r\nContent-Length: 2\r\n\r\nhiGET /2 HTTP/1.1\r\nConnection: "
       "close\r\n\r\n");
  EXPECT_THAT(receiveAll(*client_).value(),
              AllOf(HasSubstr("\r\n\r\nhi/1HTTP/1.1 200"), EndsWith("/2")));
}

TEST_F(Http1, KeepsBytesThatCameWithAConnect) {
  send(*client_, "CONNECT open:1 HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\nearly");
  finish(*client_);
  EXPECT_EQ(receiveAll(*backend_), "early");
}

TEST_F(Http1, RefusedConnectNamesItsCauseAndEndsTheConnection) {
  send(*client_, "CONNECT shut:1 HTTP/1.1\r\n\r\nGET /smuggled HTTP/1.1\r\n\r\n");
  EXPECT_THAT(
      receiveAll(*client_).value(),
      AllOf(StartsWith("HTTP/1.1 403 no\\x0d\\x0aX-Forged: 1\r\n"), Not(HasSubstr("smuggled"))));
}

TEST_F(Http1, StreamsAtOnceAndNeverEndsACutBodyCleanly) {
  const Response response = await(exchangeHttp1(std::move(client_), {.target = "/stream"})).value();
  send(*backend_, "event");
  EXPECT_EQ(receive(*response.body, 5), "event");
  backend_.reset();
  EXPECT_THAT(receiveAll(*response.body), Not(Succeeds()));
}

TEST_F(Http1, ClientThatLeavesASilentStreamReleasesItsBackend) {
  send(*client_, "GET /stream HTTP/1.1\r\n\r\n");
  EXPECT_THAT(receive(*client_, 12), StartsWith("HTTP/1.1 200"));
  finish(*client_);
  EXPECT_THAT(receiveAll(*backend_), Fails(Fault::Broken, "reset"));
}

TEST_F(Http1, ClientKeepsBytesThatCameWithAProxysAnswer) {
  send(*backend_, "HTTP/1.1 200 Connection established\r\n\r\nearly");
  const Response response =
      await(exchangeHttp1(std::move(inner_), {.method = "CONNECT", .target = "a:1"})).value();
  EXPECT_EQ(receive(*response.switched, 5), "early");
}

}  // namespace
}  // namespace postern::http
