#include "net/cross_loop_stream.h"

#include <atomic>
#include <optional>
#include <string>
#include <string_view>

#include "async/cross_loop.h"
#include "async/worker_threads.h"
#include "base/crypto.h"
#include "net/relay.h"
#include "net/testing.h"

namespace postern {
namespace {

// It has input without end, and takes no output.
class EndlessInput final : public Stream {
 public:
  explicit EndlessInput(std::atomic<size_t>& given) : given_(given) {}

  Task<Result<Bytes>> read() override {
    given_ += Bytes::kBatch / 2;
    co_return Bytes(std::string(Bytes::kBatch / 2, 'x'));
  }
  Task<Result<>> write(Bytes /*bytes*/) override { return then<Result<>>(forever(), {}); }
  Task<Result<>> closeWrite() override { co_return {}; }
  Task<Error> untilUnwritable() override { return then<Error>(forever(), {}); }

 private:
  std::atomic<size_t>& given_;
};

class StreamAcrossLoops : public StreamTest {
 protected:
  void TearDown() override { await(threads_.stop()); }

  // The first end lives on the other loop.
  Pair crossingPair() {
    const auto listener = Listener::onTcp({"127.0.0.1", 0}).value();
    auto dial = [port = listener->address().port]() -> Task<std::unique_ptr<Stream>> {
      co_return shareAcrossLoops((co_await Socket::connect(ip("127.0.0.1"), port)).value());
    };
    auto far = await(runOn(threads_.loop(0), dial));
    return {std::move(far), std::make_unique<Socket>(await(listener->accept()), Socket::Kind::Tcp)};
  }

  // Lets what is on its way between the loops arrive.
  void visitOtherLoop() {
    for (int i = 0; i < 10; ++i) await(callOn(threads_.loop(0), [] { return true; }));
  }

  WorkerThreads threads_{1};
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

TEST_F(StreamAcrossLoops, ACancelledReadLosesNothing) {
  auto [far, near] = crossingPair();
  std::optional<Result<Bytes>> unused;
  {
    TaskSet reading;
    reading.spawn(storeIn(unused, far->read()));
    // This loop does not run meanwhile, so the reader is cancelled with its bytes on their way.
    near->write(Bytes("hello")).start();
  }
  finish(*near);
  EXPECT_EQ(receiveAll(*far), "hello");
}

TEST_F(StreamAcrossLoops, ACutComesAfterItsBytesAndIsNoEnd) {
  auto [far, near] = crossingPair();
  send(*near, "last words");
  near.reset();
  EXPECT_EQ(await(far->untilUnwritable()).fault, Fault::Broken);
  EXPECT_EQ(receive(*far, 10), "last words");
  EXPECT_THAT(await(far->read()), Fails(Fault::Broken, "reset"));
  EXPECT_THAT(await(far->closeWrite()), Fails(Fault::Broken, ""));
}

TEST_F(StreamAcrossLoops, ARelayDeliversWhatIsQueuedBeforeItPassesACutOn) {
  auto [far, near] = crossingPair();
  auto [caller, served] = connectedPair();
  send(*caller, "last words");
  caller.reset();
  EXPECT_THAT(await(relay(*served, *far)), Fails(Fault::Broken, ""));
  far.reset();
  EXPECT_EQ(receive(*near, 10), "last words");
  EXPECT_THAT(receiveAll(*near), Fails(Fault::Broken, "reset"));
}

TEST_F(StreamAcrossLoops, EachQueueIsBounded) {
  std::atomic<size_t> given = 0;
  const auto far = await(callOn(threads_.loop(0), [&given] {
    return shareAcrossLoops(std::make_unique<EndlessInput>(given));
  }));
  const std::string bulk(8 * Bytes::kBatch, 'x');
  size_t taken = 0;
  TaskSet feeding;
  feeding.spawn(feed(*far, bulk, taken));
  awaitCondition([&] { return given >= Bytes::kBatch && taken >= Bytes::kBatch; });
  visitOtherLoop();
  EXPECT_EQ(given.load(), Bytes::kBatch);
  EXPECT_EQ(taken, Bytes::kBatch);
  EXPECT_TRUE(far->hasUndelivered());
}

}  // namespace
}  // namespace postern
