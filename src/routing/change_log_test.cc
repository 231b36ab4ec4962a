#include "routing/change_log.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace postern::routing {
namespace {

TEST(ChangeLog, NamesWhatChangedSinceAVersionOrSaysThatItCannot) {
  using testing::ElementsAre;
  using testing::Optional;
  ChangeLog changes;
  for (const char* node : {"a", "b", "c", "b"}) changes.note(node);
  EXPECT_THAT(changes.since(1), Optional(ElementsAre("b", "c")));
  EXPECT_THAT(changes.since(4), Optional(ElementsAre()));
  EXPECT_FALSE(changes.since(5));

  changes.noteAll();
  EXPECT_FALSE(changes.since(4));
  for (size_t i = 0; i < ChangeLog::kMostKept; ++i) changes.note("d");
  EXPECT_THAT(changes.since(5), Optional(ElementsAre("d")));
  changes.note("e");
  EXPECT_FALSE(changes.since(5));
}

}  // namespace
}  // namespace postern::routing
