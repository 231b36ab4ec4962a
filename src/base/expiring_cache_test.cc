#include "base/expiring_cache.h"

#include "base/testing.h"

namespace postern {
namespace {

TEST(ExpiringCache, UseDoesNotProlongAValue) {
  ExpiringCache<int> cache(4, 10s);
  const Clock::time_point start;
  cache.put("a", 1, start);
  EXPECT_THAT(cache.find("a", start + 9s), testing::Pointee(1));
  EXPECT_EQ(cache.find("a", start + 10s), nullptr);
}

TEST(ExpiringCache, OldestMakesRoom) {
  ExpiringCache<int> cache(2, 10s);
  const Clock::time_point now;
  cache.put("a", 1, now);
  cache.put("b", 2, now);
  cache.put("a", 3, now);
  cache.put("c", 4, now);
  EXPECT_THAT(cache.find("a", now), testing::Pointee(3));
  EXPECT_EQ(cache.find("b", now), nullptr);
  EXPECT_THAT(cache.find("c", now), testing::Pointee(4));
}

TEST(ExpiringCache, HeavyValueTakesTheRoomOfSeveralAndOneTooHeavyIsNotKept) {
  ExpiringCache<int> cache(10, 10s);
  const Clock::time_point now;
  for (const char* key : {"a", "b", "c"}) cache.put(key, 1, now, 3);
  cache.put("heavy", 2, now, 7);
  cache.put("too heavy", 3, now, 11);
  for (const char* key : {"a", "b", "too heavy"}) EXPECT_EQ(cache.find(key, now), nullptr);
  for (const char* key : {"c", "heavy"}) EXPECT_NE(cache.find(key, now), nullptr);
}

}  // namespace
}  // namespace postern
