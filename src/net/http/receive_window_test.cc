#include "net/http/receive_window.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <tuple>
#include <vector>

namespace postern::http {
namespace {

constexpr uint32_t kFirst = 64 * 1024;
constexpr uint32_t kLargest = 16 * 1024 * 1024;

// The size after a sender has kept up this rate for two seconds, or as near as the window let it.
uint32_t sizeAfterCopy(double bytesPerSecond, Duration roundTrip, uint32_t budget,
                       bool readerKeepsUp) {
  constexpr uint32_t kFrame = 16 * 1024;
  ReceiveWindow window(kFirst, kLargest);
  for (Clock::time_point now; now.time_since_epoch() < 2s;) {
    const double rate = std::min<double>(
        bytesPerSecond, window.size() / std::chrono::duration<double>(roundTrip).count());
    now += std::chrono::duration_cast<Duration>(1.0s * (kFrame / rate));
    std::ignore = window.consume(kFrame, readerKeepsUp ? 0 : window.size(), now, roundTrip, budget);
  }
  return window.size();
}

TEST(ReceiveWindow, GrowsToCoverALongFastLink) {
  EXPECT_GE(sizeAfterCopy(80e6, 50ms, kLargest, true), 80e6 * 0.05);
}

TEST(ReceiveWindow, GrowsWhereLossesMakeEachWindowTakeThreeRoundTrips) {
  ReceiveWindow window(kFirst, kLargest);
  uint32_t budget = kLargest;
  for (Clock::time_point now; now.time_since_epoch() < 2s; now += 3 * 50ms / 4)
    std::ignore = window.consume(window.size() / 4, 0, now, 50ms, budget);
  EXPECT_EQ(window.size(), kLargest);
}

TEST(ReceiveWindow, OnAShortFastLinkGrowsOnlyToAFewBatches) {
  EXPECT_EQ(sizeAfterCopy(1.5e9, 60us, kLargest, true), 512U * 1024);
}

TEST(ReceiveWindow, GrowsPastThemWhereTheRoundTripAsksForIt) {
  EXPECT_GE(sizeAfterCopy(3e9, 400us, kLargest, true), 3e9 * 400e-6);
}

TEST(ReceiveWindow, StaysSmallOnASlowLink) {
  EXPECT_EQ(sizeAfterCopy(2.5e6, 1ms, kLargest, true), kFirst);
}

TEST(ReceiveWindow, StaysSmallForAReaderThatLags) {
  EXPECT_EQ(sizeAfterCopy(80e6, 50ms, kLargest, false), kFirst);
}

TEST(ReceiveWindow, GrowsNoFurtherThanTheBudget) {
  EXPECT_EQ(sizeAfterCopy(80e6, 50ms, 1000, true), kFirst + 1000);
}

TEST(ReceiveWindow, NeverGrantsMoreThanItsSizeNorStarvesTheSender) {
  EXPECT_TRUE(rc::check([](const std::vector<std::pair<uint32_t, uint8_t>>& reads) {
    ReceiveWindow window(kFirst, kLargest);
    uint32_t budget = kLargest;
    uint32_t open = kFirst;
    Clock::time_point now;
    for (const auto& [wanted, millis] : reads) {
      const uint32_t count = 1 + wanted % open;
      now += millis * 1ms;
      open = open - count + window.consume(count, 0, now, 100ms, budget);
      RC_ASSERT(open <= window.size());
      RC_ASSERT(open > window.size() / 2);
      RC_ASSERT(window.size() <= kLargest);
      RC_ASSERT(budget + window.grown() == kLargest);
    }
  }));
}

}  // namespace
}  // namespace postern::http
