#include "net/batched_stream.h"

#include <memory>
#include <optional>
#include <string>

#include "async/manual_clock.h"
#include "net/testing.h"

namespace postern {
namespace {

class BatchedStreams : public StreamTest {
 protected:
  ManualClock clock_;
  Pair wire_ = unixPair();
  Flush flush_;
  std::unique_ptr<Stream> stream_ = batched(*wire_.first, {.pause = 10ms, .flush = flush_});

  // What reaches the peer while the clock stands still.
  std::string sentAtOnce() {
    std::optional<Result<Bytes>> sent;
    TaskSet reading;
    reading.spawn(storeIn(sent, wire_.second->read()));
    await(clock_.advance(1ms));
    return sent ? std::string(sent->value().view()) : "";
  }
};

TEST_F(BatchedStreams, SmallWritesWaitForEachOtherUntilAFlush) {
  send(*stream_, "one ");
  send(*stream_, "two");
  EXPECT_EQ(sentAtOnce(), "");
  flush_.now();
  EXPECT_EQ(sentAtOnce(), "one two");
  send(*stream_, "three");
  EXPECT_EQ(sentAtOnce(), "");
  await(clock_.advance(10ms));
  EXPECT_EQ(receive(*wire_.second, 5), "three");
}

TEST_F(BatchedStreams, AHeadWaitsForTheEndOfItsBodyAndNoLonger) {
  std::unique_ptr<Source> body = sourceOf("body");
  flush_.after(body);
  send(*stream_, "head ");
  EXPECT_EQ(sentAtOnce(), "");
  send(*stream_, receiveAll(*body).value());
  EXPECT_EQ(sentAtOnce(), "head body");
}

TEST_F(BatchedStreams, CreditForMuchInputDoesNotWait) {
  const std::string much(size_t{32} * 1024, 'x');
  send(*wire_.second, much);
  EXPECT_EQ(receive(*stream_, much.size()), much);
  send(*stream_, "credit");
  EXPECT_EQ(sentAtOnce(), "credit");
}

}  // namespace
}  // namespace postern
