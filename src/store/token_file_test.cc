#include "base/file.h"
#include "net/testing.h"
#include "store/records.h"

namespace postern::store {
namespace {

using StoredTokens = StreamTest;

TEST_F(StoredTokens, FormatOneOpensWhole) {
  const TemporaryFolder folder;
  ASSERT_THAT(writeFile(folder / "tokens.json", R"({"tokens":[{"format":1,"id":"abc123",
      "sha256":"f00d","description":"north","expires":"1970-01-01T00:01:00Z","singleUse":true,
      "node":"shop","labels":["a=b"],"taints":["c:NoExecute"],"usedBy":"shop","usedWith":"$h"}]})"),
              Succeeds());
  Tokens tokens(openTokenFile(folder / "tokens.json").value());
  await(tokens.load());
  EXPECT_EQ(*tokens.find("abc123"),
            (BootstrapToken{.name = "abc123",
                            .secretHash = "f00d",
                            .description = "north",
                            .expires = WallTime(60s),
                            .singleUse = true,
                            .node = "shop",
                            .labelsAndTaints = {{{"a", "b"}}, {{"c", "", "NoExecute"}}},
                            .usedBy = "shop",
                            .usedWith = "$h",
                            .version = 1}));
}

TEST_F(StoredTokens, ATermThatCannotBeReadIsNeverTakenForNone) {
  const TemporaryFolder folder;
  const std::map<std::string_view, std::string_view> causes{
      {R"("format":2)", "newer Postern"},
      {R"("format":1,"expires":"soon")", "damaged"},
      {R"("format":1,"taints":["?"])", "damaged"}};
  for (const auto& [terms, cause] : causes) {
    const std::string text = fmt::format(R"({{"tokens":[{{"id":"a","sha256":"b",{}}}]}})", terms);
    ASSERT_THAT(writeFile(folder / "tokens.json", text), Succeeds());
    EXPECT_THAT(openTokenFile(folder / "tokens.json"), Fails(Fault::Internal, cause)) << terms;
    EXPECT_EQ(readFile(folder / "tokens.json"), text);
  }
}

}  // namespace
}  // namespace postern::store
