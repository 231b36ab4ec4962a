#include "ha/rotation/encryption_file.h"

#include "base/testing.h"

namespace postern::rotation {
namespace {

TEST(EncryptionFile, IsReadBackAsItWasStoredAtEachStage) {
  for (const bool isEnabled : {true, false}) {
    EncryptionFile file = EncryptionFile::withNewKey(isEnabled);
    ASSERT_THAT(file.addKey(), Succeeds());
    for (const std::string_view stage : {kStart, kPrepared, kRotated, kRewriting, kRewritten}) {
      file.stage = stage;
      Files files;
      file.storeIn(files);
      EXPECT_TRUE(EncryptionFile::in(files) == file) << stage;
    }
  }
}

TEST(EncryptionFile, AKeyEncryptsOnlyOnceItIsUsedAndTheOthersStayUntilDropped) {
  EncryptionFile file = EncryptionFile::withNewKey(/*isEnabled=*/true);
  const EncryptionFile::Key old = file.keys.front();
  ASSERT_THAT(file.addKey(), Succeeds());
  const EncryptionFile::Key added = file.keys.back();
  EXPECT_NE(added.name, old.name);  // Though both are from one second.
  EXPECT_NE(added.secret, old.secret);
  EXPECT_TRUE(file.keys == std::vector({old, added}));
  file.useNewestKey();
  EXPECT_TRUE(file.keys == std::vector({added, old}));
  file.dropOtherKeys();
  EXPECT_TRUE(file.keys == std::vector({added}));
}

TEST(EncryptionFile, OneOfAnotherShapeIsNotTakenForAMissingOne) {
  EXPECT_EQ(EncryptionFile::in({}).error().fault, Fault::NotFound);
  for (const char* text :
       {"kind: EncryptionConfiguration", "{}",
        R"({"resources":[{"resources":["secrets"],"providers":[{"kms":{}}]}]})"}) {
    const auto file = EncryptionFile::in({{"EncryptionConfig", text}});
    ASSERT_FALSE(file) << text;
    EXPECT_NE(file.error().fault, Fault::NotFound) << text;
  }
}

}  // namespace
}  // namespace postern::rotation
