#include "kube/kubeconfig.h"

#include "base/file.h"
#include "base/testing.h"
#include "kube/yaml.h"
#include "net/pki/authority.h"

namespace postern::kube {
namespace {

class Kubeconfigs : public testing::Test {
 protected:
  Result<Kubeconfig> load(const std::string& text) {
    TRY(writeFile(folder_ / "config", text));
    return Kubeconfig::load(folder_ / "config");
  }

  Result<Kubeconfig> loadWithUser(std::string_view user) {
    return load(
        fmt::format("current-context: b\n"
                    "contexts: [{{name: a}}, {{name: b, context: {{cluster: c, user: u}}}}]\n"
                    "clusters: [{{name: c, cluster: {{server: 'https://[::1]:6443'}}}}]\n"
                    "users: [{{name: u, user: {}}}]\n",
                    user));
  }

  TemporaryFolder folder_;
  pki::Authority ca_ = pki::Authority::create("ca");
  pki::Credential user_ = ca_.issueWithNewKey({"me"}, pki::Usage::Client, 1h);
  Url server_ = Url::parse("https://[::1]:6443").value();
};

TEST_F(Kubeconfigs, ReadsBackTheOneThatHoldsItsCertificates) {
  const Kubeconfig config = load(kubeconfigHolding(server_, ca_.bundle(), user_)).value();
  EXPECT_EQ(config.server.text(), server_.text());
  EXPECT_EQ(pki::toPem(config.authorities), ca_.bundlePem());
  EXPECT_EQ(config.credential.value().key.privatePem(), user_.key.privatePem());
}

TEST_F(Kubeconfigs, FindsRelativeFilesWhateverTheirNames) {
  ASSERT_THAT(user_.save(folder_ / "odd: #name"), Succeeds());
  ASSERT_THAT(writeFile(folder_ / "ca.crt", ca_.bundlePem()), Succeeds());
  EXPECT_TRUE(load(kubeconfigNaming(server_, "ca.crt", "odd: #name")).value().credential);
}

TEST_F(Kubeconfigs, TakesTheCurrentContextsToken) {
  ASSERT_THAT(writeFile(folder_ / "token", "filed\r\n"), Succeeds());
  EXPECT_EQ(loadWithUser("{token: inline}").value().token, "inline");
  EXPECT_EQ(loadWithUser("{tokenFile: token}").value().token, "filed");
}

TEST_F(Kubeconfigs, NamesWhatItCannotUse) {
  EXPECT_THAT(loadWithUser("{exec: {command: x}}"), Fails(Fault::Invalid, "\"exec\""));
  EXPECT_THAT(loadWithUser("{client-key-data: '*'}"), Fails(Fault::Invalid, "not base64"));
  EXPECT_THAT(load(""), Fails(Fault::Invalid, "no current-context"));
  EXPECT_THAT(load("a: 1\nb: [\n"), Fails(Fault::Invalid, "config: line 3"));
}

TEST(Yaml, RefusesRepeatedKeysAndEndlessAliases) {
  EXPECT_THAT(parseYaml("a: 1\na: 2"), Fails(Fault::Invalid, "line 2: this key was already given"));
  EXPECT_THAT(parseYaml("&a [*a, *a]"), Fails(Fault::Invalid, "too large or too deep"));
}

std::string listOf(std::string_view item, size_t count) {
  return fmt::format("[{}]", fmt::join(std::vector(count, item), ","));
}

TEST(Yaml, CountsTheBytesThatAliasesAndTagsExpandTo) {
  const std::string anchor = "a: &a " + std::string(20'000, 'x') + "\nb: ";
  EXPECT_THAT(parseYaml(anchor + listOf("*a", 800)), Succeeds());
  const auto expands = Fails(Fault::Invalid, "expand to over 16 MiB");
  EXPECT_THAT(parseYaml(anchor + listOf("*a", 900)), expands);
  EXPECT_THAT(parseYaml(anchor + listOf("{*a : 1}", 900)), expands);
  const std::string prefix = "%TAG !t! " + std::string(20'000, 'x') + "\n---\n";
  EXPECT_THAT(parseYaml(prefix + listOf("!t!a b", 900)), expands);
}

TEST(Yaml, RefusesAFileOfBracketsBeforeItIsScanned) {
  EXPECT_THAT(parseYaml(std::string(700'001, '[')), Fails(Fault::Invalid, "punctuation marks"));
}

TEST(Yaml, AStrayCommaIsAnErrorAndNotEndless) {
  EXPECT_THAT(parseYaml(","), Fails(Fault::Invalid, "line 1: stray punctuation"));
  EXPECT_THAT(parseYaml("# a\n{\"b\": 1},\n"), Fails(Fault::Invalid, "line 2: stray punctuation"));
  EXPECT_THAT(parseYaml("---\n---\na: b\n...\n---\n"), Succeeds());
}

}  // namespace
}  // namespace postern::kube
