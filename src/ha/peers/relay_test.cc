#include "ha/peers/relay.h"

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "async/cross_loop.h"
#include "async/worker_threads.h"
#include "net/http/http2_exchange.h"
#include "net/pki/authority.h"
#include "net/testing.h"

namespace postern::peers {
namespace {

// The other server is on the test's own loop. It treats a dial by its target's host.
class Relays : public StreamTest {
 protected:
  Relays() {
    const auto serving = ca_.issueWithNewKey({.commonName = "peer", .addresses = {ip("127.0.0.1")}},
                                             pki::Usage::Server, 1h);
    accepting_.spawn(accept(tls::Context::forServer(serving, {"h2"}).value()));
  }

  void TearDown() override {
    relay_.close();
    await(threads_.stop());
  }

  [[nodiscard]] tls::Context newContext() const {
    return tls::Context::forClient(pki::Trust(ca_.bundle())).value();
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
    co_await http::serveHttp2(std::move(secured), handler_, {});
  }

  Task<http::Response> answer(http::Request& request) {
    ++asked_;
    if (request.target == "silent:1") co_await forever();
    if (request.target == "node:1") co_return http::Response{.switched = std::move(target_)};
    co_return http::Response::text(request.target == "distrusting:1" ? 401 : 403, "no");
  }

  // A stream on this loop, and its target's end.
  Pair open() {
    auto [target, far] = connectedPair();
    target_ = std::move(target);
    return {await(relay_.dial({"node", 1}, {})).value(), std::move(far)};
  }

  // Dials from a worker, and reads until something fails.
  Task<Error> failureOnWorker(std::string host) {
    return runOn(threads_.loop(1), std::bind_front(&Relays::failureOf, this, std::move(host)));
  }

  Task<Error> failureOf(std::string host) {
    const auto stream = co_await relay_.dial({std::move(host), 1}, {});
    if (!stream) co_return stream.error();
    isOpenOnWorker_ = true;
    co_return (co_await (*stream)->read()).error();
  }

  pki::Authority ca_ = pki::Authority::create("ca");
  std::unique_ptr<Listener> listener_ = Listener::onTcp({"127.0.0.1", 0}).value();
  http::Handler handler_ = std::bind_front(&Relays::answer, this);
  std::unique_ptr<Stream> target_;
  int accepted_ = 0;
  int asked_ = 0;
  std::atomic<bool> isOpenOnWorker_ = false;
  TaskSet connections_;
  TaskSet accepting_;
  WorkerThreads threads_{2};
  Network network_;
  Relay relay_{network_, {{.authority = listener_->address()}, newContext()}};
};

TEST_F(Relays, EachLoopOpensOneConnectionOfItsOwnWhenItFirstDials) {
  for (int i = 0; i < 2; ++i) EXPECT_EQ(await(failureOnWorker("barred")).fault, Fault::Forbidden);
  EXPECT_EQ(accepted_, 1);
  const auto [near, far] = open();
  send(*near, "ping");
  EXPECT_EQ(receive(*far, 4), "ping");
  EXPECT_EQ(accepted_, 2);
}

TEST_F(Relays, NewCredentialsOrALostLinkRenewTheConnectionAndCutNoStream) {
  const auto [near, far] = open();
  relay_.useContext(newContext());
  open();
  EXPECT_EQ(accepted_, 2);
  relay_.noteLoss("it closed the link");
  open();
  EXPECT_EQ(accepted_, 3);
  send(*far, "still");
  EXPECT_EQ(receive(*near, 5), "still");
}

TEST_F(Relays, AConnectionWhoseCertificateWasRefusedIsNotUsedAgain) {
  EXPECT_EQ(await(failureOnWorker("distrusting")).retry, Retry::Safe);
  EXPECT_EQ(await(failureOnWorker("barred")).fault, Fault::Forbidden);
  EXPECT_EQ(accepted_, 2);
}

TEST_F(Relays, ALostLinkFailsTheDialsThatWaitOnAnyLoop) {
  std::optional<Error> failure;
  TaskSet dialling;
  dialling.spawn(storeIn(failure, failureOnWorker("silent")));
  awaitCondition([&] { return asked_ == 1; });
  relay_.noteLoss("it was silent");
  await(dialling.untilEmpty());
  EXPECT_EQ(failure.value().message, "it was silent");
  EXPECT_EQ(failure.value().retry, Retry::Unsafe);
}

TEST_F(Relays, ClosingCutsTheStreamsOnEveryLoopAndOpensNoMore) {
  auto [target, far] = connectedPair();
  target_ = std::move(target);
  std::optional<Error> failure;
  TaskSet reading;
  reading.spawn(storeIn(failure, failureOnWorker("node")));
  awaitCondition([&] { return isOpenOnWorker_.load(); });
  relay_.close();
  await(reading.untilEmpty());
  EXPECT_EQ(failure.value().fault, Fault::Broken);
  EXPECT_FALSE(receiveAll(*far).has_value());
  EXPECT_EQ(await(failureOnWorker("node")).retry, Retry::Safe);
  EXPECT_EQ(accepted_, 1);
}

}  // namespace
}  // namespace postern::peers
