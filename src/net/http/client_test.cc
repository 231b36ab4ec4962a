#include "net/http/client.h"

#include <array>

#include "async/manual_clock.h"
#include "net/http/http1_server.h"
#include "net/http/http2_exchange.h"
#include "net/pki/authority.h"
#include "net/testing.h"

namespace postern::http {
namespace {

class Clients : public StreamTest {
 protected:
  void start(const std::vector<std::string>& protocols) {
    const auto serving = ca_.issueWithNewKey({.commonName = "api", .addresses = {ip("127.0.0.1")}},
                                             pki::Usage::Server, 1h);
    accepting_.spawn(accept(tls::Context::forServer(serving, protocols).value()));
  }

  Task<> accept(tls::Context context) {
    for (;;) {
      auto socket = std::make_unique<Socket>(co_await listener_->accept(), Socket::Kind::Tcp);
      ++accepted_;
      connections_.spawn(serve(std::move(socket), context));
    }
  }

  Task<> serve(std::unique_ptr<Stream> socket, tls::Context context) {
    auto secured = (co_await tls::Connection::accept(std::move(socket), context)).value();
    const auto speak = secured->protocol() == "h2" ? serveHttp2 : serveHttp1;
    co_await speak(std::move(secured), handler_, {});
  }

  Task<Response> answer(Request& request) {
    if (request.target == "/watch") co_return Response{.body = std::move(events_)};
    if (request.target == "/hang") {
      isHanging_ = true;
      co_await forever();
    }
    if (request.target == "/refuse") co_return Response::text(403, "unread");
    Response response = Response::text(200, request.overHttp2 ? "2" : "1.1");
    response.lastOnConnection = request.target == "/last";
    co_return response;
  }

  Result<std::string> fetch(Request request) {
    TRY_ASSIGN(const Response response, await(client_.send(std::move(request))));
    return await(readBody(response.body, 99));
  }

  pki::Authority ca_ = pki::Authority::create("ca");
  std::unique_ptr<Listener> listener_ = Listener::onTcp({"127.0.0.1", 0}).value();
  Handler handler_ = std::bind_front(&Clients::answer, this);
  std::unique_ptr<Stream> events_;
  int accepted_ = 0;
  bool isHanging_ = false;
  TaskSet connections_;
  TaskSet accepting_;
  Network network_;
  Client client_{network_,
                 {{.authority = listener_->address()},
                  tls::Context::forClient(pki::Trust(ca_.bundle())).value()}};
};

TEST_F(Clients, ServerWithoutHttp2ServesRequestsInTurnOnOneConnection) {
  start({"http/1.1"});
  for (int i = 0; i < 3; ++i) EXPECT_EQ(fetch({.target = "/"}), "1.1");
  EXPECT_EQ(fetch({.method = "HEAD", .target = "/"}), "");
  EXPECT_EQ(fetch({.target = "/last"}), "1.1");
  EXPECT_EQ(accepted_, 1);
  EXPECT_EQ(fetch({.target = "/"}), "1.1");
  EXPECT_EQ(accepted_, 2);
}

TEST_F(Clients, OpenResponseKeepsItsHttp1ConnectionToItself) {
  start({"http/1.1"});
  auto [events, feeder] = connectedPair();
  events_ = std::move(events);
  const Response watch = await(client_.send({.target = "/watch"})).value();
  EXPECT_EQ(fetch({.target = "/"}), "1.1");
  send(*feeder, "event");
  EXPECT_EQ(receive(*watch.body, 5), "event");
  EXPECT_EQ(accepted_, 2);
}

TEST_F(Clients, IdleConnectionThatTheServerClosedIsNotUsed) {
  IdleConnections idle;
  auto [near, far] = connectedPair();
  idle.put(std::move(near));
  finish(*far);
  EXPECT_EQ(receiveAll(*far), "");
  EXPECT_EQ(idle.take(), nullptr);
}

TEST_F(Clients, RefusalBeforeTheEndOfAnHttp1UploadArrives) {
  start({"http/1.1"});
  auto [body, feeder] = connectedPair();
  EXPECT_EQ(fetch({.method = "POST", .target = "/refuse", .body = std::move(body)}), "unread");
  EXPECT_EQ(fetch({.target = "/"}), "1.1");
}

TEST_F(Clients, RetryIsSafeOnlyIfTheServerCannotHaveActed) {
  start({"h2", "http/1.1"});
  constexpr std::array kWays{Client::Connection::Shared, Client::Connection::Own};
  for (const Client::Connection over : kWays) {
    std::optional<Result<Response>> outcome;
    TaskSet asking;
    asking.spawn(storeIn(outcome, client_.send({.target = "/hang"}, over)));
    awaitCondition([&] { return std::exchange(isHanging_, false); });
    connections_.cancelAll();
    await(asking.untilEmpty());
    EXPECT_EQ(outcome.value().error().retry, Retry::Unsafe);
  }
  accepting_.cancelAll();
  listener_.reset();
  for (const Client::Connection over : kWays)
    EXPECT_EQ(await(client_.send({.target = "/"}, over)).error().retry, Retry::Safe);
}

TEST_F(Clients, RetiredConnectionEndsWithItsLastResponse) {
  const ManualClock stopped;  // So that it is not ended for being idle.
  start({"h2"});
  auto [events, feeder] = connectedPair();
  events_ = std::move(events);
  Response watch = await(client_.send({.target = "/watch"})).value();
  client_.replaceEndpoint(client_.endpoint());
  EXPECT_EQ(fetch({.target = "/"}), "2");
  EXPECT_EQ(connections_.size(), 2);
  send(*feeder, "event");
  EXPECT_EQ(receive(*watch.body, 5), "event");
  watch.body.reset();
  awaitCondition([&] { return connections_.size() == 1; });
  client_.replaceEndpoint(client_.endpoint());
  await(connections_.untilEmpty());
}

TEST_F(Clients, LargeHeadStaysOffTheSharedConnection) {
  start({"h2", "http/1.1"});
  EXPECT_EQ(fetch({.target = "/"}), "2");
  EXPECT_EQ(fetch({.target = "/?" + std::string(1'000'000, 'a')}), "1.1");
  EXPECT_EQ(fetch({.target = "/"}), "2");
  EXPECT_EQ(accepted_, 2);
}

}  // namespace
}  // namespace postern::http
