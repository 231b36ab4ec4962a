#include "tunnel/native/resumable.h"

#include "net/testing.h"

namespace postern::tunnel::native {
namespace {

class Resuming : public StreamTest {
 protected:
  Resuming() {
    auto [near, far] = connectedPair();
    first_ = resumables_.begin("id", std::move(near)).value();
    target_ = std::move(far);
  }

  Resumables resumables_;
  std::unique_ptr<Stream> first_;
  std::unique_ptr<Stream> target_;
};

TEST_F(Resuming, TheNewLegTakesOverTheTargetsBytes) {
  send(*target_, "before");
  EXPECT_EQ(receive(*first_, 6), "before");
  const auto second = resumables_.resume("id").value();
  send(*target_, "after");
  finish(*target_);
  EXPECT_EQ(receiveAll(*first_), "");
  EXPECT_EQ(receiveAll(*second), "after");
}

TEST_F(Resuming, BytesOfTheNewLegWaitForTheEndOfTheOld) {
  const auto second = resumables_.resume("id").value();
  size_t taken = 0;
  TaskSet writing;
  writing.spawn(feed(*second, "two", taken));
  send(*first_, "one ");
  EXPECT_EQ(taken, 0);
  finish(*first_);
  EXPECT_EQ(receiveAll(*target_), "one two");
}

TEST_F(Resuming, AnOldLegThatBreaksFailsTheNewSinceBytesMayBeLost) {
  const auto second = resumables_.resume("id").value();
  first_.reset();
  EXPECT_THAT(await(second->read()), Fails(Fault::Broken, "reset"));
  EXPECT_THAT(await(second->write(Bytes("more"))), Fails(Fault::Broken, "reset"));
}

TEST_F(Resuming, AnIdNamesOneStreamWhileItLasts) {
  EXPECT_THAT(resumables_.begin("id", connectedPair().first), Fails(Fault::Invalid, "that id"));
  first_.reset();
  EXPECT_THAT(resumables_.resume("id"), Fails(Fault::NotFound, "no such stream"));
}

}  // namespace
}  // namespace postern::tunnel::native
