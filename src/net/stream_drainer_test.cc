#include "net/stream_drainer.h"

#include "async/manual_clock.h"
#include "net/testing.h"

namespace postern {
namespace {

class StreamDraining : protected ManualClock, public StreamTest {
 protected:
  StreamDraining() {
    auto [near, far] = connectedPair();
    watched_ = drainer_.watch(std::move(near));
    target_ = std::move(far);
    send(*watched_, "request");
  }

  StreamDrainer drainer_;
  std::unique_ptr<Stream> watched_;
  std::unique_ptr<Stream> target_;
  TaskSet cutting_;
};

TEST_F(StreamDraining, AStreamIsCutOnlyAfterItsTargetHasAnswered) {
  cutting_.spawn(drainer_.cutWhenQuiet());
  await(advance(600ms));  // Past the quiet that it asks of an answered stream.
  send(*target_, "answer");
  EXPECT_EQ(receive(*watched_, 6), "answer");
  await(advance(600ms));
  EXPECT_THAT(await(watched_->read()), Fails(Fault::Broken, "stopping"));
}

TEST_F(StreamDraining, ItEndsWithTheLastStream) {
  cutting_.spawn(drainer_.untilNone());
  EXPECT_EQ(cutting_.size(), 1);
  watched_.reset();
  await(cutting_.untilEmpty());
}

}  // namespace
}  // namespace postern
