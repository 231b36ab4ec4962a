#include "net/cross_loop_stream.h"

#include "async/cross_loop.h"
#include "async/worker_threads.h"
#include "base/crypto.h"
#include "net/testing.h"

namespace postern {
namespace {

class StreamAcrossLoops : public StreamTest {
 protected:
  void TearDown() override { await(threads_.stop()); }

  // The first end lives on the other loop.
  Pair crossingPair() {
    const auto listener = Listener::onTcp({"127.0.0.1", 0}).value();
    auto dial = [port = listener->address().port]() -> Task<std::unique_ptr<Stream>> {
      co_return shareAcrossLoops((co_await Socket::connect(ip("127.0.0.1"), port)).value());
    };
    auto far = await(runOn(threads_.loop(1), dial));
    return {std::move(far), std::make_unique<Socket>(await(listener->accept()), Socket::Kind::Tcp)};
  }

  WorkerThreads threads_{2};
};

TEST_F(StreamAcrossLoops, StreamCarriesBulkBothWaysAtOnce) {
  auto [far, near] = crossingPair();
  const std::string bulk = randomBytes(size_t{4} << 20);
  size_t takenThere = 0;
  size_t takenHere = 0;
  TaskSet feeding;
  feeding.spawn(feed(*far, bulk, takenThere));
  feeding.spawn(feed(*near, bulk, takenHere));
  EXPECT_TRUE(receiveAll(*near) == bulk);
  EXPECT_TRUE(receiveAll(*far) == bulk);
}

TEST_F(StreamAcrossLoops, DestroyingAStreamResetsItOnItsOwnLoop) {
  auto [far, near] = crossingPair();
  far.reset();
  EXPECT_THAT(receiveAll(*near), Fails(Fault::Broken, "reset"));
}

}  // namespace
}  // namespace postern
