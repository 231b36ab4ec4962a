#include "api_cache/server/offline_grace.h"

#include <gtest/gtest.h>

namespace postern::api_cache {
namespace {

json::Value tolerationOf(std::string_view taint, const json::Value& seconds) {
  return json::Object{{"key", fmt::format("node.kubernetes.io/{}", taint)},
                      {"effect", "NoExecute"},
                      {"tolerationSeconds", seconds}};
}

json::Value podWith(const json::Array& tolerations, bool areAuthors) {
  const json::Object spec{{areAuthors ? "f:tolerations" : "f:containers", json::Object()}};
  const json::Object manager{{"fieldsV1", json::Object{{"f:spec", spec}}}};
  return json::Object{{"metadata", json::Object{{"managedFields", json::Array(1, manager)}}},
                      {"spec", json::Object{{"tolerations", tolerations}}}};
}

// Zero if it is left alone.
int64_t secondsAfter(json::Value& pod, Duration grace, int64_t defaultSeconds = 300) {
  const auto patch = patchForGrace(pod, grace, defaultSeconds);
  if (!patch) return 0;
  pod.at("spec") = patch->at("spec");
  pod.at("metadata").as_object()["annotations"] = json::at(*patch, "/metadata/annotations");
  return json::number(json::items(pod, "/spec/tolerations").back(), "/tolerationSeconds");
}

TEST(OfflineGrace, TheDefaultIsLengthenedOnceAndGivenBack) {
  json::Value pod =
      podWith({tolerationOf("not-ready", 60), tolerationOf("unreachable", 60)}, false);
  EXPECT_EQ(secondsAfter(pod, 24h), 86'400);
  EXPECT_EQ(secondsAfter(pod, 24h), 0);
  EXPECT_EQ(secondsAfter(pod, 1h), 3600);
  EXPECT_EQ(secondsAfter(pod, 0s), 60);
}

TEST(OfflineGrace, SoIsOneThatWasAppendedToTheAuthorsOthers) {
  json::Value pod = podWith({json::Object{{"key", "gpu"}}, tolerationOf("not-ready", 300),
                             tolerationOf("unreachable", 300)},
                            true);
  EXPECT_EQ(secondsAfter(pod, 24h), 86'400);
}

TEST(OfflineGrace, TheClustersOwnDefaultIsLearnedFromAPlainPod) {
  const json::Array pair{tolerationOf("not-ready", 60), tolerationOf("unreachable", 60)};
  int64_t defaultSeconds = 300;
  EXPECT_FALSE(patchForGrace(podWith(pair, true), 24h, defaultSeconds));
  EXPECT_TRUE(patchForGrace(podWith(pair, false), 24h, defaultSeconds));
  EXPECT_TRUE(patchForGrace(podWith(pair, true), 24h, defaultSeconds));
}

TEST(OfflineGrace, AnAuthorsOwnStays) {
  for (const json::Value& seconds : {json::Value(30), json::Value(300), json::Value()}) {
    json::Value pod =
        podWith({tolerationOf("unreachable", seconds), tolerationOf("not-ready", 300)}, true);
    EXPECT_EQ(secondsAfter(pod, 24h), 0);
  }
}

}  // namespace
}  // namespace postern::api_cache
