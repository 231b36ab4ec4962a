#include "base/file.h"

#include "base/testing.h"

namespace postern {
namespace {

namespace fs = std::filesystem;

TEST(WriteFile, LeavesOnePrivateFileInPrivateFolders) {
  const ScratchFolder folder;
  ASSERT_THAT(writeFile(folder / "a/key", "first"), Succeeds());
  ASSERT_THAT(writeFile(folder / "a/key", "second"), Succeeds());

  EXPECT_EQ(readFile(folder / "a/key"), "second");
  EXPECT_EQ(fs::status(folder / "a/key").permissions(), fs::perms(0600));
  EXPECT_EQ(fs::status(folder / "a").permissions(), fs::perms(0700));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder / "a"), {}), 1);
}

TEST(ReadFile, RefusesAnEndlessFile) {
  EXPECT_THAT(readFile("/dev/zero"), Fails(Fault::TooLarge, "/dev/zero"));
}

TEST(LockFolder, AdmitsOneHolderAtATime) {
  const ScratchFolder folder;
  {
    const auto held = lockFolder(folder / "");
    EXPECT_THAT(lockFolder(folder / ""), Fails(Fault::Conflict, "another Postern process"));
  }
  EXPECT_THAT(lockFolder(folder / ""), Succeeds());
}

}  // namespace
}  // namespace postern
