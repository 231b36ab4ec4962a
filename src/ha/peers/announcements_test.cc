#include "ha/peers/announcements.h"

#include <limits>

#include "base/testing.h"

namespace postern::peers {
namespace {

Duration ageOf(int64_t milliseconds) {
  const json::Object line{{"kind", "agent"}, {"ageMilliseconds", milliseconds}};
  return TunnelAnnouncement::decode(line).value().age;
}

TEST(TunnelAnnouncement, AnAgeNeverOverflowsOrLiesAhead) {
  EXPECT_EQ(ageOf(1500), 1500ms);
  EXPECT_EQ(ageOf(-1), 0s);
  EXPECT_GT(ageOf(std::numeric_limits<int64_t>::max()), 8760h);
}

}  // namespace
}  // namespace postern::peers
