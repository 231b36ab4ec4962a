#include "tenant/sync/recent_objects.h"

#include "base/json_edit.h"
#include "base/testing.h"

namespace postern::tenant::sync {
namespace {

json::Value podAt(std::string_view version) {
  return json::filledIn(R"({"kind": "Pod", "metadata": {"resourceVersion": "$v"}})",
                        {{"v", version}});
}

const ObjectKey kWeb{kPodType, {"shop", "web"}};

TEST(RecentObjects, AReadThatTheWatchHasOvertakenIsNotUsed) {
  RecentObjects recent;
  const json::Value newer = podAt("8");
  recent.note(kWeb, &newer);
  recent.remember(kWeb, podAt("7"));
  EXPECT_EQ(recent.recall(kWeb, 8), nullptr);
  recent.note(kWeb, &newer);
  EXPECT_EQ(recent.recall(kWeb, 8), newer);
}

TEST(RecentObjects, AWriteOutlastsOlderEventsButNotANewList) {
  RecentObjects recent;
  json::Value older = podAt("7");
  recent.remember(kWeb, podAt("8"));
  recent.note(kWeb, &older);
  EXPECT_EQ(recent.recall(kWeb, 7), podAt("8"));
  json::remove(older, {"/kind"});
  recent.note(kWeb, &older);
  EXPECT_EQ(recent.recall(kWeb, 7), nullptr);
}

}  // namespace
}  // namespace postern::tenant::sync
