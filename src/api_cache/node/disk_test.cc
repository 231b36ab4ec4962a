#include "api_cache/node/disk.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <random>
#include <thread>

#include "api_cache/testing.h"
#include "base/file.h"
#include "base/testing.h"

namespace postern::api_cache {
namespace {

constexpr uint64_t kItemsInState = 20;

// In state N, each of two entries has the items from N on.
class SavedCache : public testing::Test {
 protected:
  static Entry entryAt(Store& store, uint64_t state) {
    Entry entry{.collection = {typeOf("Secret"), state}};
    for (uint64_t number = state; number < state + kItemsInState; ++number) {
      const std::string bytes = objectCalled(std::to_string(number), number,
                                             protobuf::field(2, std::string(3000, 'x') + "sesame"));
      const SharedItem item = store.pool().share(Object::of(Encoding::Protobuf, bytes).value());
      entry.collection.items[item->key] = item;
    }
    return entry;
  }

  static Result<> saveState(Disk& disk, Store& store, uint64_t state) {
    for (const char* key : {"pods", "secrets"}) store.put(key, entryAt(store, state));
    return disk.save(store.takeChanges(), /*afresh=*/false);
  }

  // Of the entries that open, each of which must be whole.
  std::vector<uint64_t> statesOnDisk(std::string_view key = "key") {
    Store store(kLargestAnswer, true);
    store.load(Disk(path_, key).load().value());
    std::vector<uint64_t> states;
    store.forEachUnder("", [&](std::string_view, const Entry& entry) {
      EXPECT_TRUE(entry.collection.items ==
                  entryAt(store, entry.collection.version).collection.items);
      states.push_back(entry.collection.version);
    });
    return states;
  }

  // In a child. It says each state once that is saved.
  [[noreturn]] void keepSaving(uint64_t state, int pipe) {
    Disk disk(path_, "key");
    Store store(kLargestAnswer, true);
    store.load(disk.load().value());
    while (saveState(disk, store, ++state) && ::write(pipe, &state, sizeof state) > 0) {
    }
    ::_exit(1);
  }

  void saveFirstState() {
    Disk disk(path_, "key");
    Store store(kLargestAnswer, true);
    ASSERT_THAT(saveState(disk, store, 1), Succeeds());
  }

  TemporaryFolder folder_;
  std::string path_ = folder_ / "api-cache.db";
};

TEST_F(SavedCache, AfterEachOf200KillsItHoldsTheLastStateOrTheOneBeingWritten) {
  std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): it is to be repeatable.
  uint64_t saved = 0;
  for (int kills = 0; kills < 200; ++kills) {
    std::array<int, 2> ends{};
    ASSERT_EQ(::pipe(ends.data()), 0);
    const pid_t child = ::fork();
    if (child == 0) keepSaving(saved, ends[1]);
    const Descriptor reading(ends[0]);
    ::close(ends[1]);
    ASSERT_EQ(::read(reading.get(), &saved, sizeof saved), sizeof saved);
    std::this_thread::sleep_for(1us * (random() % 5000));
    ::kill(child, SIGKILL);
    ::waitpid(child, nullptr, 0);
    while (::read(reading.get(), &saved, sizeof saved) > 0) {
    }
    const std::vector<uint64_t> states = statesOnDisk();
    ASSERT_THAT(states, testing::AnyOf(testing::ElementsAre(saved, saved),
                                       testing::ElementsAre(saved + 1, saved + 1)));
    saved = states.front();
  }
}

TEST_F(SavedCache, NothingIsInTheClearAndAnotherKeyOpensNothing) {
  saveFirstState();
  for (const char* words : {"sesame", "secrets", "default"})
    EXPECT_FALSE(readFile(path_).value().contains(words));
  EXPECT_THAT(statesOnDisk(), testing::ElementsAre(1, 1));
  EXPECT_THAT(statesOnDisk("another"), testing::IsEmpty());
}

TEST_F(SavedCache, DamageLosesEntriesAndChangesNone) {
  saveFirstState();
  const std::string whole = readFile(path_).value();
  size_t losses = 0;
  for (size_t at = 0; at < whole.size(); at += whole.size() / 40 + 1) {
    std::string damaged = whole;
    damaged[at] = static_cast<char>(~damaged[at]);
    ASSERT_THAT(writeFile(path_, damaged), Succeeds());
    losses += 2 - statesOnDisk().size();
  }
  EXPECT_GT(losses, 0);
  ASSERT_THAT(writeFile(path_, whole.substr(0, whole.size() / 2)), Succeeds());
  EXPECT_THAT(statesOnDisk(), testing::IsEmpty());
  saveFirstState();
  EXPECT_THAT(statesOnDisk(), testing::ElementsAre(1, 1));
}

TEST_F(SavedCache, AFullDiskLeavesTheStateBefore) {
  saveFirstState();
  const pid_t child = ::fork();
  if (child == 0) {
    const rlimit room{4096, 4096};
    std::ignore = std::signal(SIGXFSZ, SIG_IGN);
    ::setrlimit(RLIMIT_FSIZE, &room);
    keepSaving(100, -1);
  }
  ::waitpid(child, nullptr, 0);
  EXPECT_THAT(statesOnDisk(), testing::ElementsAre(1, 1));
}

// Every release must open these rows.
TEST_F(SavedCache, FormatOneOpens) {
  ASSERT_THAT(Disk(path_, "key").save({}, /*afresh=*/true), Succeeds());
  ASSERT_TRUE(sqlite::Connection::open(path_).value().run(
      "INSERT INTO sealed VALUES (x'9efc211c651ebabf29b51a8fe7fbb0de03dde6af93c0aadc8801fdfe538"
      "49d58', x'3ce480d0df83b1ff51500478332b5978ec2329336174ca6dad9b76887d5696d967ca745ab04623"
      "400465a3e827cf1381271ccdda176f48fa4531491376fbf78405493c780bbf74c1efba5e39d8e4eaf94bcc07"
      "8524994ec4332334ab16af5c3d82c0'), (x'dbb33a5c6e1786b011c093910784620c50a14542a916ae449a1"
      "ef5b07bf2b45f', x'b8571c2628af8b1666ab553954a8d927fe6ffdd7122ebf2e52423f0bf7cba499daea58"
      "c8e79485db468df52cd7a93952813ec73dc21784c5142de319d21e9a7766c6932a3df70e5f71ad664831a335"
      "35e6c5d72194b7493d73b02351121554fb40c231e9528d576a6d79e12b3e1190fdc15a8cbc36c8844d47a7e7"
      "b180144f28fa')"));
  Store store(kLargestAnswer, true);
  store.load(Disk(path_, "key").load().value());
  const Entry* entry = store.find("pods");
  ASSERT_NE(entry, nullptr);
  EXPECT_EQ(std::tie(entry->collection.type, entry->collection.version, entry->lifetime),
            std::tuple(typeOf("Pod"), 5U, 1h));
  EXPECT_EQ(entry->collection.items.at("default/a")->bytes, objectCalled("a", 3));
}

TEST_F(SavedCache, AFileOfANewerFormatIsRefusedAndKept) {
  saveFirstState();
  ASSERT_TRUE(sqlite::Connection::open(path_).value().run("PRAGMA user_version = 2"));
  const std::string before = readFile(path_).value();
  EXPECT_THAT(Disk(path_, "key").load(), Fails(Fault::Invalid, "newer Postern"));
  EXPECT_TRUE(readFile(path_) == before);
}

}  // namespace
}  // namespace postern::api_cache
