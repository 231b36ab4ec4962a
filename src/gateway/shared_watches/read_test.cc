#include "gateway/shared_watches/read.h"

#include "base/testing.h"

namespace postern::gateway::shared_watches {
namespace {

std::optional<Read::Kind> kindOfRead(const std::string& target, http::Headers headers = {}) {
  const http::Request request{.target = target, .headers = std::move(headers)};
  const auto read = Read::of(request, kube::RequestInfo::parse("GET", target).value(),
                             sharedResources({"widgets.a.example"}).value());
  return read ? std::optional(read->kind) : std::nullopt;
}

TEST(SharedRead, IsOnlyWhatACacheMayAnswer) {
  using enum Read::Kind;
  const std::vector<std::pair<std::string, std::optional<Read::Kind>>> queries{
      {"resourceVersion=0&limit=500", List},
      {"resourceVersion=7", List},
      {"resourceVersion=7&resourceVersionMatch=NotOlderThan&timeout=5s", List},
      {"watch=true&resourceVersion=7&allowWatchBookmarks=true&timeoutSeconds=300", Watch},
      {"watch=1&resourceVersion=0", StateAndWatch},
      {"watch=1&sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan",
       StreamingList},
      {"limit=500", {}},
      {"resourceVersion=", {}},
      {"watch=1", {}},
      {"resourceVersion=7&limit=500", {}},
      {"resourceVersion=7&resourceVersionMatch=Exact", {}},
      {"resourceVersion=0&continue=abc", {}},
      {"resourceVersion=0&resourceVersion=7", {}},
      {"resourceVersion=0&pretty=true", {}},
      {"resourceVersion=00", {}},
      {"resourceVersion=x", {}},
      {"resourceVersion=0&limit=x", {}},
      {"resourceVersion=0&sendInitialEvents=true", {}},
      {"watch=1&resourceVersion=0&allowWatchBookmarks=true", {}},
      {"watch=1&resourceVersion=7&resourceVersionMatch=NotOlderThan", {}},
      {"watch=1&resourceVersion=7&timeoutSeconds=-1", {}},
  };
  for (const auto& [query, kind] : queries)
    EXPECT_EQ(kindOfRead("/api/v1/services?" + query), kind) << query;
}

TEST(SharedRead, IsOfANamedResourceInAPlainEncoding) {
  EXPECT_TRUE(kindOfRead("/apis/a.example/v2/namespaces/b/widgets?resourceVersion=0"));
  EXPECT_FALSE(kindOfRead("/api/v1/secrets?resourceVersion=0"));
  EXPECT_FALSE(kindOfRead("/apis/a.example/v1/services?resourceVersion=0"));
  EXPECT_FALSE(kindOfRead("/api/v1/watch/services?resourceVersion=7"));
  const std::string list = "/api/v1/services?resourceVersion=0";
  EXPECT_FALSE(kindOfRead(list, {{"accept", "application/json;as=Table;v=v1;g=meta.k8s.io"}}));
  EXPECT_FALSE(kindOfRead(list, {{"user-agent", "curl/8"}}));
}

TEST(SharedResources, AreNamedAsKubectlNamesThem) {
  EXPECT_TRUE(sharedResources({"none"})->empty());
  EXPECT_EQ(sharedResources({"services", "nodes"})->size(), sharedResources({})->size() + 1);
  EXPECT_FALSE(sharedResources({"Nodes"}));
  EXPECT_FALSE(sharedResources({"nodes", "none"}));
}

}  // namespace
}  // namespace postern::gateway::shared_watches
