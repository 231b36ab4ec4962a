#include "api_cache/channel.h"

#include "base/crypto.h"
#include "net/testing.h"

namespace postern::api_cache {
namespace {

bool isCompressed(std::string_view method, std::string_view target) {
  return mayBeCompressed(kube::RequestInfo::parse(method, target).value());
}

TEST(Channels, NothingThatMayHoldASecretIsCompressed) {
  EXPECT_TRUE(isCompressed("GET", "/api/v1/services?watch=1"));
  EXPECT_TRUE(isCompressed("PATCH", "/api/v1/namespaces/a/pods/b/status"));
  for (const char* target :
       {"/api/v1/namespaces/a/secrets", "/api/v1/namespaces/a/configmaps/b",
        "/api/v1/namespaces/a/serviceaccounts/b/token", "/api/v1/namespaces/a/pods/b/log",
        "/apis/authentication.k8s.io/v1/tokenreviews", "/apis/example.com/v1/services",
        "/version"}) {
    EXPECT_FALSE(isCompressed("GET", target)) << target;
  }
}

class CompressedChannel : public StreamTest {};

TEST_F(CompressedChannel, CarriesAnySizeAndSendsARepeatForAFewBytes) {
  Pair wire = unixPair();
  Pair tapped = unixPair();
  const auto server = compressedChannel(*wire.first, End::Server, Mode::Disk);
  const auto agent = compressedChannel(*tapped.second, End::Agent, Mode::Disk);
  const auto costOf = [&](const std::string& text) {
    send(*server, text);
    const std::string sent = receive(*wire.second, 1);
    send(*tapped.first, sent);
    EXPECT_TRUE(receive(*agent, text.size()) == text);
    return sent.size();
  };
  const std::string event = randomBytes(2000);
  EXPECT_GT(costOf(event), 2000);
  EXPECT_LT(costOf(event), 30);
  EXPECT_LT(costOf(std::string(3 * Bytes::kBatch, 'x')), 200);
}

}  // namespace
}  // namespace postern::api_cache
