#include "net/http/proxy.h"

#include "base/testing.h"

namespace postern::http {
namespace {

bool isProxied(std::string_view target, std::string_view noProxy) {
  return chooseProxy(hostPort(target), "proxy:3128", noProxy).value().has_value();
}

TEST(Proxy, NeedsNoScheme) {
  EXPECT_EQ(chooseProxy(hostPort("a:1"), "proxy:3128", "").value().value().text(),
            "http://proxy:3128");
  EXPECT_THAT(chooseProxy(hostPort("a:1"), "socks5://proxy", ""),
              Fails(Fault::Invalid, "HTTPS_PROXY"));
}

TEST(NoProxy, CoversDomainsAndTheirSubdomains) {
  EXPECT_FALSE(isProxied("example.test:443", "other, Example.Test"));
  EXPECT_FALSE(isProxied("a.example.test:443", "example.test"));
  EXPECT_FALSE(isProxied("a.example.test:443", "*.example.test"));
  EXPECT_TRUE(isProxied("example.test:443", ".example.test"));
  EXPECT_TRUE(isProxied("badexample.test:443", "example.test"));
  EXPECT_FALSE(isProxied("anything:443", "*"));
}

TEST(NoProxy, CoversAddressesRangesAndPorts) {
  EXPECT_FALSE(isProxied("10.1.2.3:443", "10.0.0.0/8"));
  EXPECT_FALSE(isProxied("[::1]:443", "::1"));
  EXPECT_FALSE(isProxied("[::1]:443", "[::1]:443"));
  EXPECT_TRUE(isProxied("a:443", "a:80"));
  EXPECT_TRUE(isProxied("10.1.2.3:443", "2.3"));
}

}  // namespace
}  // namespace postern::http
