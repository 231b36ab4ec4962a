#include "server/hand_edits.h"

#include <filesystem>

#include "base/crypto.h"
#include "base/testing.h"
#include "server/data_dir.h"
#include "server/secret_files.h"

namespace postern::server {
namespace {

class HandEdits : public testing::Test {
 protected:
  using Source = rotation::SecretReplicator::Source;

  // As a server's first start leaves it.
  HandEdits() {
    Config config;
    config.dataDir = folder_ / "data";
    EXPECT_THAT(DataDir::open(config).value().commit(), Succeeds());
    write(layout_.database(), "");
    write(key_, "shared");
    cluster_ = readSecrets(layout_).value();
    EXPECT_THAT(noteFirstSecrets(layout_, cluster_), Succeeds());
  }

  static void write(const std::string& path, std::string_view text) {
    EXPECT_THAT(writeFile(path, text), Succeeds());
  }

  void rotateToken(Source source) {
    if (source == Source::ThisServer) cluster_ = readSecrets(layout_).value();
    ++cluster_.state.generation;
    cluster_.passwords.server = randomSecret();
    EXPECT_THAT(installSecrets(layout_, cluster_, source, 1h), Succeeds());
  }

  std::vector<std::string> copies() const {
    std::vector<std::string> texts;
    for (const auto& file : std::filesystem::recursive_directory_iterator(layout_.root())) {
      if (file.path().string().contains(".edited-")) texts.push_back(readFile(file.path()).value());
    }
    return texts;
  }

  TemporaryFolder folder_;
  Layout layout_{folder_ / "data"};
  std::string key_ = layout_.tls("service.key");
  rotation::Secrets cluster_;
};

TEST_F(HandEdits, OnlyAnEditedFileIsCopied) {
  rotateToken(Source::AnotherServer);
  cluster_.files["ServiceKey"] = "rotated";
  rotateToken(Source::AnotherServer);
  EXPECT_THAT(copies(), testing::IsEmpty());

  write(key_, "edited");
  rotateToken(Source::AnotherServer);
  EXPECT_EQ(readFile(key_).value(), "rotated");
  EXPECT_THAT(copies(), testing::ElementsAre("edited"));
}

TEST_F(HandEdits, AnEditedTokenIsCopiedThoughItsGenerationWasInstalledAgain) {
  const std::string token = fmt::format("K10{}::node:{}\n", sha256("ca"), randomSecret());
  write(layout_.agentToken(), token);
  EXPECT_THAT(installSecrets(layout_, readSecrets(layout_).value(), Source::ThisServer, 1h),
              Succeeds());
  const std::string edited = readFile(layout_.agentToken()).value();
  rotateToken(Source::AnotherServer);
  EXPECT_THAT(copies(), testing::ElementsAre(edited));
}

TEST_F(HandEdits, ThisServersOwnChangeSharesTheEdit) {
  write(key_, "edited");
  rotateToken(Source::ThisServer);
  rotateToken(Source::AnotherServer);
  EXPECT_EQ(readFile(key_).value(), "edited");
  EXPECT_THAT(copies(), testing::IsEmpty());
}

TEST_F(HandEdits, WithNoChecksumsEveryReplacedFileIsCopied) {
  std::filesystem::remove(layout_.checksums());
  const std::string token = readFile(layout_.serverToken()).value();
  write(key_, "edited");
  rotateToken(Source::AnotherServer);
  EXPECT_THAT(copies(), testing::UnorderedElementsAre("edited", token));
}

}  // namespace
}  // namespace postern::server
