// A real API server cannot be made to hold an answer back, so a stand-in plays the proxy before it.
#include "gateway/upstream/api_server.h"

#include <array>
#include <optional>

#include "net/http/http1_server.h"
#include "net/pki/authority.h"
#include "net/testing.h"

namespace postern::gateway {
namespace {

class LentUser : public StreamTest {
 protected:
  LentUser() { running_.spawn(accept()); }

  Task<> accept() {
    const auto serving = ca_.issueWithNewKey({.commonName = "api", .addresses = {ip("127.0.0.1")}},
                                             pki::Usage::Server, 1h);
    const auto context = tls::Context::forServer(serving, {"http/1.1"}).value();
    for (;;) {
      auto socket = std::make_unique<Socket>(co_await listener_->accept(), Socket::Kind::Tcp);
      connections_.spawn(serve(std::move(socket), context));
    }
  }

  Task<> serve(std::unique_ptr<Stream> socket, tls::Context context) {
    auto secured = co_await tls::Connection::accept(std::move(socket), context);
    if (secured) co_await http::serveHttp1(*std::move(secured), handler_, {});
  }

  Task<http::Response> answer(http::Request& request) {
    if (request.method == "GET") co_return http::Response::text(200, "ok");
    ++questions_;
    co_await mayAnswer_.wait();
    co_return http::Response::text(
        200, fmt::format(R"({{"status": {{"userInfo": {{"username": "{}"}}}}}})", user_));
  }

  Task<int> statusForCaller() {
    http::Request request{.target = "/api"};
    const auto response =
        co_await api_.attempt(request, nullptr, {ConnectionKey::Credentials::FrontProxy});
    co_return response ? response->status : 0;
  }

  pki::Authority ca_ = pki::Authority::create("ca");
  std::unique_ptr<Listener> listener_ = Listener::onTcp({"127.0.0.1", 0}).value();
  http::Handler handler_ = std::bind_front(&LentUser::answer, this);
  std::string user_ = "system:anonymous";
  int questions_ = 0;
  Latch mayAnswer_;
  Signal checked_;
  TaskSet connections_;
  Network network_;
  tls::Context client_ = tls::Context::forClient(pki::Trust(ca_.bundle())).value();
  ApiServer api_{network_,
                 {.authority = listener_->address()},
                 {"", {}, client_, "", client_, client_, {client_, client_}},
                 /*logs=*/false};
  TaskSet running_;
};

TEST_F(LentUser, WaitingRequestsShareOneQuestionWhichOutlastsTheFirstOfThem) {
  std::optional<int> abandoned;
  TaskSet first;
  first.spawn(storeIn(abandoned, statusForCaller()));
  std::array<std::optional<int>, 5> statuses;
  for (auto& status : statuses) running_.spawn(storeIn(status, statusForCaller()));
  awaitCondition([&] { return questions_ > 0; });
  first.cancelAll();
  mayAnswer_.open();
  for (const auto& status : statuses) {
    awaitCondition([&] { return status.has_value(); });
    EXPECT_EQ(status, 200);
  }
  EXPECT_EQ(questions_, 1);
}

TEST_F(LentUser, AProxyThatBeginsToLogInWithNoOutageIsNoticed) {
  mayAnswer_.open();
  running_.spawn(api_.watchHealth(checked_, /*checksPerQuestion=*/1));
  awaitCondition([&] { return api_.health().has_value(); });
  EXPECT_EQ(await(statusForCaller()), 200);
  user_ = "admin";
  awaitCondition([this, before = questions_] { return questions_ > before; });
  int status = 200;
  for (int tries = 0; status == 200 && tries < 10'000; ++tries) status = await(statusForCaller());
  EXPECT_EQ(status, 503);
}

}  // namespace
}  // namespace postern::gateway
