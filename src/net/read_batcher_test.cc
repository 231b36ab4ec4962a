#include "net/read_batcher.h"

#include "net/testing.h"

namespace postern {
namespace {

using ReadBatching = StreamTest;

TEST_F(ReadBatching, TheLastByteOfABurstStillComes) {
  auto [link, peer] = connectedPair();
  ReadBatcher batcher(*link);
  for (int burst = 0; burst < 3; ++burst) {
    std::optional<Result<Bytes>> last;
    TaskSet reading;
    reading.spawn(storeIn(last, link->read()));
    batcher.noteRead(size_t{1} << 20);
    await(sleepFor(0s));
    send(*peer, "x");
    await(reading.untilEmpty());
    EXPECT_EQ(last.value().value().view(), "x");
  }
}

}  // namespace
}  // namespace postern
