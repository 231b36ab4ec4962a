#include "gateway/proxy_paths.h"

#include "base/testing.h"

namespace postern::gateway {
namespace {

TEST(ProxyPaths, BackendGetsTheDecodedPathCleanedAndTheQueryAsSent) {
  EXPECT_EQ(targetBehindProxy("/metrics/resource", "/p/metrics%2Fresource"), "/metrics/resource");
  EXPECT_EQ(targetBehindProxy("/logs/a b?%#\r\n/", "/p?x=%2F&y"),
            "/logs/a%20b%3F%25%23%0D%0A/?x=%2F&y");
  EXPECT_EQ(targetBehindProxy("//a/./b/../../../c:d@e", "/p"), "/c:d@e");
  EXPECT_EQ(targetBehindProxy("/", "/p"), "/");
  EXPECT_EQ(targetBehindProxy("", "/p"), "/");
}

TEST(ProxyPaths, RedirectToTheBackendLeadsThroughTheProxy) {
  const auto passed = [](std::string_view location) {
    return locationThroughProxy(location, "/nodes/n/proxy", "n:10250");
  };
  EXPECT_EQ(passed("/logs/?a=/../b#c"), "/nodes/n/proxy/logs/?a=/../b#c");
  EXPECT_EQ(passed("https://n:10250/a%20b"), "/nodes/n/proxy/a%20b");
  EXPECT_EQ(passed("/../%2e%2e/../secrets"), "/nodes/n/proxy/secrets");
  for (const std::string_view other :
       {"pods/", "https://n:102500/a", "//elsewhere/a", "/nodes/n/proxy/a"}) {
    EXPECT_EQ(passed(other), other);
  }
}

}  // namespace
}  // namespace postern::gateway
