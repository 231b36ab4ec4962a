#include "tenant/sync/pod/newer_fields.h"

#include "async/loop.h"
#include "base/testing.h"
#include "kube/status.h"

namespace postern::tenant::sync {
namespace {

json::Value podWithSpec(std::string_view spec) {
  return json::parse(fmt::format(R"({{"metadata":{{"namespace":"a"}},"spec":{}}})", spec)).value();
}

Task<Result<http::Response>> answerDryRun(json::Value stored, http::Request request) {
  EXPECT_EQ(request.target, "/api/v1/namespaces/a/pods?dryRun=All");
  if (stored.is_null()) co_return fail(Fault::Unavailable, "the host is away");
  co_return kube::jsonResponse(stored);
}

Result<> checkedAgainst(const json::Value& stored, const json::Value& copy) {
  Loop loop;
  kube::Api host(std::bind_front(answerDryRun, stored));
  return loop.run(checkHostKeepsNewerFields(host, copy));
}

TEST(NewerFields, APodIsRefusedOnlyIfTheHostWouldDropOne) {
  for (const auto& [spec, field] :
       {std::pair{R"({"hostUsers":false})", "spec.hostUsers"},
        {R"({"resources":{"limits":{"cpu":"1"}}})", "spec.resources"},
        {R"({"securityContext":{"supplementalGroupsPolicy":"Strict"}})", "GroupsPolicy"},
        {R"({"volumes":[{"image":{"reference":"data:1"}}]})", "an image volume"},
        {R"({"containers":[{"volumeMounts":[{"recursiveReadOnly":"Enabled"}]}]})", "ReadOnly"}}) {
    const json::Value copy = podWithSpec(spec);
    EXPECT_THAT(checkedAgainst(copy, copy), Succeeds());
    EXPECT_THAT(checkedAgainst(podWithSpec("{}"), copy), Fails(Fault::Forbidden, field));
    EXPECT_THAT(checkedAgainst(nullptr, copy), Fails(Fault::Unavailable, "away"));
  }
}

TEST(NewerFields, TheHostIsNotAskedAboutAPodThatHasNone) {
  EXPECT_THAT(checkedAgainst(nullptr, podWithSpec(R"({"hostUsers":true})")), Succeeds());
}

}  // namespace
}  // namespace postern::tenant::sync
