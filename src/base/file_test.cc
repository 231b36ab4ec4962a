#include "base/file.h"

#include "base/file_batch.h"
#include "base/testing.h"

namespace postern {
namespace {

namespace fs = std::filesystem;

TEST(WriteFile, LeavesOnePrivateFileInPrivateFolders) {
  const TemporaryFolder folder;
  ASSERT_THAT(writeFile(folder / "a/key", "first"), Succeeds());
  ASSERT_THAT(writeFile(folder / "a/key", "second"), Succeeds());

  EXPECT_EQ(readFile(folder / "a/key"), "second");
  EXPECT_EQ(fs::status(folder / "a/key").permissions(), fs::perms(0600));
  EXPECT_EQ(fs::status(folder / "a").permissions(), fs::perms(0700));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder / "a"), {}), 1);
}

TEST(FileBatch, ChangesNothingUntilItIsCommitted) {
  const TemporaryFolder folder;
  ASSERT_THAT(writeFile(folder / "key", "old"), Succeeds());
  {
    FileBatch failed;
    ASSERT_THAT(failed.add(folder / "key", "new"), Succeeds());
    EXPECT_THAT(failed.add(folder / "key/below", "new"), Fails(Fault::Internal, "key/below"));
  }
  EXPECT_EQ(readFile(folder / "key"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder / ""), {}), 1);
}

TEST(FileBatch, KeepsTheLastTextForAPath) {
  const TemporaryFolder folder;
  ASSERT_THAT(writeFile(folder / "key", "old"), Succeeds());
  FileBatch batch;
  ASSERT_THAT(batch.add(folder / "key", "new"), Succeeds());
  ASSERT_THAT(batch.add(folder / "key", "old"), Succeeds());
  EXPECT_TRUE(batch.empty());
}

TEST(WriteFile, RemovesTheDraftOfAKilledWriterAndSparesALiveOne) {
  const TemporaryFolder folder;
  ASSERT_THAT(writeFile(folder / "key", "same"), Succeeds());
  ASSERT_THAT(writeFile(folder / "key.backup", "the user's"), Succeeds());
  FileBatch live;
  ASSERT_THAT(live.add(folder / "live", "text"), Succeeds());
  const auto dieWhileWriting = [&] {
    FileBatch doomed;
    std::_Exit(doomed.add(folder / "key", "secret") ? 0 : 1);
  };
  EXPECT_EXIT(dieWhileWriting(), testing::ExitedWithCode(0), "");
  ASSERT_EQ(std::distance(fs::directory_iterator(folder / ""), {}), 4);

  ASSERT_THAT(writeFile(folder / "key", "same"), Succeeds());
  ASSERT_THAT(live.commit(), Succeeds());
  EXPECT_EQ(readFile(folder / "live"), "text");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder / ""), {}), 3);
}

TEST(ReadFile, RefusesAnEndlessFile) {
  EXPECT_THAT(readFile("/dev/zero"), Fails(Fault::TooLarge, "/dev/zero"));
}

TEST(LockFolder, AdmitsOneHolderAtATime) {
  const TemporaryFolder folder;
  {
    const auto held = lockFolder(folder / "");
    EXPECT_THAT(lockFolder(folder / ""), Fails(Fault::Conflict, "another Postern process"));
  }
  EXPECT_THAT(lockFolder(folder / ""), Succeeds());
}

}  // namespace
}  // namespace postern
