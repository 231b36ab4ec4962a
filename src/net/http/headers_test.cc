#include "net/http/headers.h"

#include "base/testing.h"
#include "net/http/query.h"

namespace postern::http {
namespace {

TEST(Headers, ValueMayBeAViewOfAnother) {
  Headers headers{{"a", std::string(500, 'x')}};
  for (int i = 0; i < 20; ++i) headers.add("b", headers.get("a"));
  EXPECT_THAT(headers.all("b"),
              testing::AllOf(testing::SizeIs(20), testing::Each(headers.get("a"))));
}

TEST(Headers, ValueIsSafeIfNoReceiverTrimsOrRefusesIt) {
  for (const char* value : {"", "a, b", "a\tb", "Zo\u00eb \"\u5c71\""})
    EXPECT_TRUE(isSafeHeaderValue(value)) << value;
  for (const char* value : {" a", "a ", "\ta", "a\t", "a\nb", "a\x7f"})
    EXPECT_FALSE(isSafeHeaderValue(value)) << value;
}

TEST(Query, SkipsWhatGoSkips) {
  const Query query("/p?a=1;b=2&c=%zz&d=x+y%26&d=2&e&=f");
  EXPECT_FALSE(query.get("a") || query.get("b") || query.get("c"));
  EXPECT_EQ(query.get("d"), "x y&");
  EXPECT_TRUE(query.lists("d", "2"));
  EXPECT_EQ(query.get("e"), "");
}

}  // namespace
}  // namespace postern::http
