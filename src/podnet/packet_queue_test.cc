#include "podnet/packet_queue.h"

#include <algorithm>
#include <string>
#include <thread>

#include "async/manual_clock.h"
#include "async/testing.h"
#include "podnet/outlet.h"

namespace postern::podnet {
namespace {

// A packet of 1,000 bytes is a capsule that is filled with its flow's letter.
Bytes packetOf(char flow) { return Capsule::of(0, std::string(995, flow)); }

size_t packetsOf(char flow, const Bytes& batch) {
  return static_cast<size_t>(std::ranges::count(batch.view(), flow)) / 995;
}

class PacketQueues : public testing::Test {
 protected:
  void push(char flow, int count) {
    for (int i = 0; i < count; ++i) queue_.push(static_cast<uint32_t>(flow), packetOf(flow), now_);
  }

  PacketQueue queue_;
  Clock::time_point now_;
};

TEST_F(PacketQueues, ANewcomerDoesNotWaitForAnotherFlowsBacklog) {
  push('a', 1000);
  push('b', 1);
  EXPECT_EQ(packetsOf('b', queue_.take(now_)), 1);
}

TEST_F(PacketQueues, FlowsShareTheLinkEquallyWhateverEachOffers) {
  push('a', 1000);
  push('b', 200);
  size_t first = 0;
  size_t second = 0;
  while (second < 150) {
    const Bytes batch = queue_.take(now_);
    first += packetsOf('a', batch);
    second += packetsOf('b', batch);
  }
  EXPECT_NEAR(static_cast<double>(first), static_cast<double>(second), 20);
}

TEST_F(PacketQueues, AFullOneDropsOnlyFromTheLargestFlow) {
  push('b', 10);
  push('a', 500);
  queue_.trimTo(100'000);
  EXPECT_LE(queue_.memory(), 100'000);
  size_t first = 0;
  size_t second = 0;
  while (queue_.memory() > 0) {
    const Bytes batch = queue_.take(now_);
    first += packetsOf('a', batch);
    second += packetsOf('b', batch);
  }
  EXPECT_EQ(second, 10);
  EXPECT_EQ(first + queue_.dropped(), 500);
}

TEST_F(PacketQueues, ABurstLosesNothingAndAStandingQueueEverMore) {
  const auto lostIn = [this](Duration period) {
    const uint64_t before = queue_.dropped();
    for (const auto end = now_ + period; now_ < end; now_ += 10ms) {
      push('a', 33);
      queue_.take(now_);
    }
    return queue_.dropped() - before;
  };
  push('a', 330);
  EXPECT_EQ(lostIn(PacketQueue::kInterval), 0);
  const uint64_t early = lostIn(500ms);
  EXPECT_GT(early, 0);
  EXPECT_GT(lostIn(500ms), early);
}

TEST_F(PacketQueues, WhatHasWaitedASecondIsNotSent) {
  push('a', 5);
  EXPECT_TRUE(queue_.take(now_ + PacketQueue::kLongestWait).empty());
  EXPECT_EQ(queue_.dropped(), 5);
}

class Outlets : public LoopTest {
 protected:
  ~Outlets() override { outlet_->close(); }

  QueueTotals totals_;
  std::shared_ptr<Outlet> outlet_ = std::make_shared<Outlet>(totals_);
};

TEST_F(Outlets, OnlyTheLastMessageIsSentAndBeforeThePackets) {
  outlet_->send(0, packetOf('a'));
  outlet_->sendMessage("old");
  outlet_->sendMessage("new");
  EXPECT_EQ(await(outlet_->read())->view(), Capsule::of(Capsule::kMessage, "new").view());
}

TEST_F(Outlets, AnotherThreadWakesTheReader) {
  std::optional<Result<Bytes>> batch;
  TaskSet reading;
  reading.spawn(storeIn(batch, outlet_->read()));
  // Nothing may count as late, however busy the machine.
  const ManualClock clock;
  const std::jthread sender([this] { outlet_->send(0, packetOf('a')); });
  awaitCondition([&] { return batch.has_value(); });
  EXPECT_EQ(packetsOf('a', batch->value()), 1);
}

TEST_F(Outlets, AreBoundedAloneAndTogetherAndHoldNothingOnceClosed) {
  const auto flood = [this] {
    for (int i = 0; i < 100; ++i) outlet_->send(0, Capsule::of(0, std::string(60'000, 'a')));
  };
  flood();
  EXPECT_LE(totals_.memory, Outlet::kLargestQueue);
  EXPECT_GT(totals_.memory, Outlet::kLargestQueue / 2);
  totals_.memory += Outlet::kMemoryForAll;
  flood();
  EXPECT_LT(totals_.memory - Outlet::kMemoryForAll, 3 * Bytes::kBatch);
  outlet_->close();
  flood();
  EXPECT_EQ(totals_.memory, Outlet::kMemoryForAll);
  EXPECT_EQ(totals_.dropped, 200);
}

}  // namespace
}  // namespace postern::podnet
