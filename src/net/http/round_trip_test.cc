#include "net/http/round_trip.h"

#include <gtest/gtest.h>

namespace postern::http {
namespace {

constexpr size_t kWindowsWorth = size_t{64} * 1024;

void answerPings(RoundTrip& trip, int count, Duration delay, size_t traffic) {
  for (int i = 0; i < count; ++i) {
    trip.notePing({});
    trip.noteTraffic(traffic);
    EXPECT_TRUE(trip.notePong(Clock::time_point(delay)));
  }
}

TEST(RoundTrip, ALongCopysOwnQueueIsNotTakenForDistance) {
  RoundTrip trip;
  answerPings(trip, 4, 1ms, 100);
  answerPings(trip, 100, 26ms, kWindowsWorth);
  EXPECT_EQ(trip.unloaded(), 1ms);
  EXPECT_EQ(trip.recent(), 26ms);
}

TEST(RoundTrip, FollowsAPathThatGrewLongerOnceTheLinkIsQuiet) {
  RoundTrip trip;
  answerPings(trip, 4, 1ms, 100);
  answerPings(trip, 3, 80ms, kWindowsWorth);
  answerPings(trip, 1, 50ms, 100);
  EXPECT_EQ(trip.unloaded(), 50ms);
}

TEST(RoundTrip, FollowsAPathThatGrewShorterEvenUnderLoad) {
  RoundTrip trip;
  answerPings(trip, 1, 50ms, kWindowsWorth);
  EXPECT_EQ(trip.unloaded(), 50ms);
  answerPings(trip, 1, 20ms, kWindowsWorth);
  EXPECT_EQ(trip.unloaded(), 20ms);
}

TEST(RoundTrip, AFewSlowAnswersChangeNothing) {
  RoundTrip trip;
  answerPings(trip, 1, 1ms, 0);
  answerPings(trip, 3, 1s, 0);
  EXPECT_EQ(trip.unloaded(), 1ms);
  EXPECT_EQ(trip.recent(), 1ms);
}

TEST(RoundTrip, AnAnswerBelongsToTheOldestPing) {
  RoundTrip trip;
  EXPECT_FALSE(trip.notePong(Clock::time_point(1s)));
  trip.notePing(Clock::time_point(2s));
  trip.notePing(Clock::time_point(12s));
  EXPECT_TRUE(trip.notePong(Clock::time_point(13s)));
  EXPECT_FALSE(trip.notePong(Clock::time_point(14s)));
  EXPECT_EQ(trip.recent(), 11s);
}

}  // namespace
}  // namespace postern::http
