#include "tunnel/native/link_watch.h"

#include <vector>

#include "async/manual_clock.h"
#include "async/testing.h"
#include "tunnel/native/resumption/testing.h"

namespace postern::tunnel::native {
namespace {

using testing::ElementsAre;

// The peer never answers, and the link says whatever the test has it say.
class WatchedLink : protected ManualClock, public LoopTest {
 protected:
  WatchedLink() {
    tasks_.spawn(storeIn(end_, session_.run()));
    tasks_.spawn(watchLink(session_, &http::Http2Session::streamCount, 3s,
                           [this](bool isStalled) { reports_.push_back(isStalled); }));
  }

  void pass(Duration duration) { await(advance(duration)); }
  std::unique_ptr<Stream> open() {
    return session_.open({"CONNECT", "a:1", {}, {}}, false).value();
  }

  std::shared_ptr<MemoryLink> link_ = std::make_shared<MemoryLink>();
  http::Http2Session session_{link_->end(0), {.silence = 1h, .idleness = 0s}};
  std::vector<bool> reports_;
  std::optional<Error> end_;
  TaskSet tasks_;
};

TEST_F(WatchedLink, AnIdleTunnelIsNeitherProbedNorSuspected) {
  link_->isStalled = true;
  pass(20s);
  EXPECT_FALSE(link_->isProbed);
  EXPECT_THAT(reports_, ElementsAre());
}

TEST_F(WatchedLink, OnlyAStallThatOutlastsThePatienceIsReportedAndThenItsEnd) {
  const auto stream = open();
  for (const bool isStalled : {true, false, true}) {
    link_->isStalled = isStalled;
    pass(3s);
  }
  EXPECT_THAT(reports_, ElementsAre());
  pass(10s);
  EXPECT_THAT(reports_, ElementsAre(true));
  link_->isStalled = false;
  pass(1s);
  EXPECT_THAT(reports_, ElementsAre(true, false));
}

TEST_F(WatchedLink, TheEndOfAStallIsReportedAfterTheLastStreamHasGone) {
  auto stream = open();
  link_->isStalled = true;
  pass(5s);
  stream.reset();
  pass(5s);
  link_->isStalled = false;
  pass(1s);
  EXPECT_THAT(reports_, ElementsAre(true, false));
}

TEST_F(WatchedLink, ItIsProbedOnlyWhileItsStreamsAreInUse) {
  auto stream = open();
  pass(1s);
  EXPECT_TRUE(link_->isProbed);
  pass(30s);
  EXPECT_FALSE(link_->isProbed);
  EXPECT_THAT(await(stream->write(Bytes("key"))), Succeeds());
  pass(1s);
  EXPECT_TRUE(link_->isProbed);
  stream.reset();
  pass(1s);
  EXPECT_FALSE(link_->isProbed);
}

}  // namespace
}  // namespace postern::tunnel::native
