#include "agent/black_hole.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <deque>
#include <tuple>

#include "async/manual_clock.h"
#include "net/http/http1_server.h"
#include "net/pki/authority.h"
#include "net/testing.h"

namespace postern::agent {
namespace {

// Loopback drops nothing, so a server that never answers a caller whose segments are large stands
// in for the link. tests/cluster has a real one. Time passes only while that server ignores a
// caller.
class BlackHoles : protected ManualClock, public StreamTest {
 protected:
  static constexpr Duration kPatience = 500ms;

  Result<std::optional<BlackHole>> findWhereSegmentsPassUpTo(int largest, int stallsAtMost = 99) {
    TaskSet accepting;
    accepting.spawn(accept(largest, stallsAtMost));
    return await(findBlackHole(network_, {.url = {.authority = listener_->address()}}, kPatience));
  }

  Task<> accept(int largest, int stallsLeft) {
    const auto serving = ca_.issueWithNewKey({.commonName = "server"}, pki::Usage::Server, 1h);
    const auto context = tls::Context::forServer(serving, {"http/1.1"}).value();
    std::deque<Socket> stalled;
    for (TaskSet answering;;) {
      Descriptor accepted = co_await listener_->accept();
      int segment = 0;
      socklen_t size = sizeof(segment);
      ::getsockopt(accepted.get(), IPPROTO_TCP, TCP_MAXSEG, &segment, &size);
      if (segment > largest && stallsLeft-- > 0) {
        std::ignore = co_await stalled.emplace_back(std::move(accepted), Socket::Kind::Tcp).read();
        co_await advance(kPatience);
      } else {
        answering.spawn(answer(std::move(accepted), context));
      }
    }
  }

  static Task<> answer(Descriptor accepted, tls::Context context) {
    auto secured = co_await tls::Connection::accept(
        std::make_unique<Socket>(std::move(accepted), Socket::Kind::Tcp), context);
    const http::Handler pong = [](http::Request&) -> Task<http::Response> { co_return {}; };
    if (secured) co_await http::serveHttp1(*std::move(secured), pong);
  }

  Network network_;
  pki::Authority ca_ = pki::Authority::create("ca");
  std::unique_ptr<Listener> listener_ = Listener::onTcp({"127.0.0.1", 0}).value();
};

TEST_F(BlackHoles, FindsTheLargerSegmentThatPasses) {
  EXPECT_EQ(findWhereSegmentsPassUpTo(1300).value().value().segment, 1200);
  EXPECT_EQ(findWhereSegmentsPassUpTo(1000).value().value().segment, 536);
}

TEST_F(BlackHoles, SoundLinkHasNoneThoughItWasDownForAMoment) {
  EXPECT_FALSE(findWhereSegmentsPassUpTo(1 << 20).value());
  EXPECT_FALSE(findWhereSegmentsPassUpTo(0, /*stallsAtMost=*/1).value());
}

TEST_F(BlackHoles, SilentServerProvesNothing) {
  EXPECT_THAT(findWhereSegmentsPassUpTo(0), Fails(Fault::Timeout, "whatever the size"));
}

}  // namespace
}  // namespace postern::agent
