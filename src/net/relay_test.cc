#include "net/relay.h"

#include "base/crypto.h"
#include "net/testing.h"

namespace postern {
namespace {

class Relaying : public StreamTest {
 protected:
  Relaying() {
    auto [client, inner] = connectedPair();
    auto [outer, target] = connectedPair();
    client_ = std::move(client);
    target_ = std::move(target);
    background_.spawn(carry(std::move(inner), std::move(outer)));
  }

  Task<> carry(std::unique_ptr<Stream> a, std::unique_ptr<Stream> b) {
    outcome_ = co_await relay(*a, *b);
  }

  std::unique_ptr<Stream> client_;
  std::unique_ptr<Stream> target_;
  std::optional<Result<>> outcome_;
  TaskSet background_;
};

TEST_F(Relaying, EachDirectionEndsByItself) {
  send(*client_, "question");
  finish(*client_);
  EXPECT_EQ(receiveAll(*target_), "question");
  EXPECT_FALSE(outcome_);

  send(*target_, "answer");
  finish(*target_);
  EXPECT_EQ(receiveAll(*client_), "answer");
  await(background_.untilEmpty());
  EXPECT_THAT(outcome_.value(), Succeeds());
}

TEST_F(Relaying, ResetIsPassedOnAfterTheBytesBeforeIt) {
  send(*target_, "last words");
  target_.reset();
  EXPECT_EQ(receive(*client_, 10), "last words");
  EXPECT_THAT(receiveAll(*client_), Fails(Fault::Broken, "reset"));
}

TEST_F(Relaying, WhatIsQueuedForASlowReaderOutlastsTheTarget) {
  auto [reader, inner] = connectedPair();
  auto [outer, target] = connectedPair();
  const std::string bulk(size_t{64} << 20, 'x');
  size_t queued = 0;
  while (!inner->hasUndelivered()) await(race(feed(*inner, bulk, queued), sleepFor(200ms)));
  target.reset();
  await(outer->untilUnwritable());

  background_.spawn(carry(std::move(inner), std::move(outer)));
  send(*reader, "ping");
  await(sleepFor(20ms));
  EXPECT_GE(receive(*reader, bulk.size()).size(), queued);
  awaitCondition([this] { return outcome_.has_value(); });
}

TEST_F(Relaying, EndsWhenAHalfClosedPeerVanishesWhileTheOtherIsSilent) {
  finish(*client_);
  EXPECT_EQ(receiveAll(*target_), "");
  client_.reset();
  // The closed socket answers this with a reset, which no read is left to find.
  send(*target_, "anyone?");
  await(background_.untilEmpty());
  EXPECT_THAT(outcome_.value(), Fails(Fault::Broken, "closed by peer"));
}

TEST_F(Relaying, CarriesBulkIntact) {
  const std::string bulk = randomBytes(size_t{8} << 20);
  size_t taken = 0;
  TaskSet feeding;
  feeding.spawn(feed(*client_, bulk, taken));
  EXPECT_TRUE(receiveAll(*target_) == bulk);
}

}  // namespace
}  // namespace postern
