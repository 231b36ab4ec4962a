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

class CompressedChannel : public StreamTest, public testing::WithParamInterface<Mode> {};

TEST_P(CompressedChannel, CarriesAnySizeAndSendsARepeatForAFewBytes) {
  Pair wire = unixPair();
  Pair tapped = unixPair();
  const auto server = compressedChannel(*wire.first, End::Server, GetParam(), {});
  const auto agent = compressedChannel(*tapped.second, End::Agent, GetParam(), {});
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
  // Across the ends of the history and of the window.
  std::string text;
  for (const size_t size : {1U, 9000U, 7383U, 1U, 16384U, 20000U, 5U}) {
    text.erase(0, text.size() / 2).append(randomBytes(size)).append(event);
    EXPECT_GT(costOf(text), size);
  }
  EXPECT_LT(costOf(event), 30);
}

INSTANTIATE_TEST_SUITE_P(Modes, CompressedChannel, testing::Values(Mode::Off, Mode::Disk));

}  // namespace
}  // namespace postern::api_cache
