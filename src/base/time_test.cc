#include "base/time.h"

#include <set>

#include "base/testing.h"

namespace postern {
namespace {

TEST(Duration, ParsesAsGoWritesIt) {
  EXPECT_EQ(parseDuration("1h30m"), Duration(90min));
  EXPECT_EQ(parseDuration("250ms"), Duration(250ms));
  EXPECT_EQ(parseDuration("1.5s"), Duration(1500ms));
  EXPECT_EQ(parseDuration("1µs5ns"), Duration(1005ns));
  EXPECT_EQ(parseDuration("0"), Duration());
  for (const char* text : {"", "10", ".s", "1..2s", "h", "-1s", "1d", "9999999999999h"}) {
    EXPECT_THAT(parseDuration(text), Fails(Fault::Invalid, "not a duration")) << text;
  }
}

TEST(Duration, IsWrittenInMillisecondsOnlyWhereTheySaySomething) {
  EXPECT_EQ(formatDuration(0s), "0s");
  EXPECT_EQ(formatDuration(250ms), "250ms");
  EXPECT_EQ(formatDuration(1s), "1s");
  EXPECT_EQ(formatDuration(1500ms), "1500ms");
  EXPECT_EQ(formatDuration(2500ms), "2s");
}

TEST(Time, ParsesRfc3339WithAnyOffset) {
  for (const char* text :
       {"1970-01-02T00:00:01Z", "1970-01-02T01:30:01.999+01:30", "1970-01-01T22:00:01-02:00"}) {
    EXPECT_EQ(parseTime(text), WallTime(24h + 1s)) << text;
  }
  for (const char* text :
       {"", "1970-01-02", "1970-01-02T00:00:01", "1970-13-02T00:00:01Z", "1970-01-02T00:00:01Zx"}) {
    EXPECT_EQ(parseTime(text), std::nullopt) << text;
  }
}

TEST(Duration, AnErrorIsPrintable) {
  EXPECT_THAT(parseDuration("1\n"), Fails(Fault::Invalid, "\"1\\x0a\""));
}

TEST(Time, TakesOnlyWhatItCanWriteAndReadAgain) {
  EXPECT_EQ(parseTime("9999-12-31T23:59:59-01:00"), std::nullopt);
  EXPECT_EQ(parseTime("0000-01-01T00:00:00+01:00"), std::nullopt);
  EXPECT_EQ(parseTime("1970-01-02T00:00:01\nZ"), std::nullopt);
  EXPECT_EQ(parseTime(std::string("1970-01-02T00:00:01Z") + '\0' + "x"), std::nullopt);
  EXPECT_TRUE(parseTime("0001-01-01T00:00:00Z"));  // Go's zero.
}

TEST(Backoff, DoublesUpToItsLimitWithJitter) {
  Backoff backoff(1s, 4s);
  std::set<Duration> waits;
  for (const Duration ceiling : {1s, 2s, 4s, 4s, 4s, 4s}) {
    const Duration wait = backoff.next();
    EXPECT_TRUE(wait >= ceiling / 2 && wait <= ceiling);
    waits.insert(wait);
  }
  EXPECT_GT(waits.size(), 3);
  backoff.reset();
  EXPECT_LE(backoff.next(), 1s);
}

}  // namespace
}  // namespace postern
