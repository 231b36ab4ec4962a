#include "kube/kubeconfig.h"

#include "base/file.h"
#include "base/testing.h"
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
  ASSERT_THAT(writeFile(folder_ / "ca.crt", "\ufeff" + ca_.bundlePem()), Succeeds());
  EXPECT_TRUE(load(kubeconfigNaming(server_, "ca.crt", "odd: #name")).value().credential);
}

TEST_F(Kubeconfigs, TakesTheCurrentContextsToken) {
  ASSERT_THAT(writeFile(folder_ / "token", "\ufefffiled\r\n"), Succeeds());
  EXPECT_EQ(loadWithUser("{token: inline}").value().token, "inline");
  EXPECT_EQ(loadWithUser("{tokenFile: token}").value().token, "filed");
}

TEST_F(Kubeconfigs, NamesWhatItCannotUse) {
  EXPECT_THAT(loadWithUser("{exec: {command: x}}"), Fails(Fault::Invalid, "\"exec\""));
  EXPECT_THAT(loadWithUser("{client-key-data: '*'}"), Fails(Fault::Invalid, "not base64"));
  EXPECT_THAT(load(""), Fails(Fault::Invalid, "no current-context"));
  EXPECT_THAT(load("a: 1\nb: [\n"), Fails(Fault::Invalid, "config: line 3"));
}

}  // namespace
}  // namespace postern::kube
