#include "store/records.h"

#include "base/file.h"
#include "net/testing.h"

namespace postern::store {
namespace {

class StoredRecords : public StreamTest {
 protected:
  StoredRecords() { reopen(); }

  void reopen() {
    records_.reset();
    records_.emplace(openSqlite(folder_ / "nodes.db").value(), [](const auto&, const auto&) {});
    await(records_->load());
  }

  Task<Result<>> addKey(std::string purpose) {
    return records().update("shop", [purpose](NodeRecord& record) -> Task<Result<>> {
      record.addKey({purpose, "f00d"});
      co_return {};
    });
  }

  Records& records() { return records_.value(); }

  TemporaryFolder folder_;
  std::optional<Records> records_;
};

TEST_F(StoredRecords, EveryFieldSurvivesARestart) {
  ASSERT_THAT(
      await(records().update("shop",
                             [](NodeRecord& record) -> Task<Result<>> {
                               record = {"shop",       NodeState::Open, "$1:hash", {ip("fd00::1")},
                                         {{"p", "f"}}, wallNow(),       true,      wallNow() - 1h,
                                         {"old"},      "$1:old"};
                               record.isUnfinished = record.hadNode =
                                   record.owesTokenLabelsAndTaints = true;
                               record.nodeUid = "uid";
                               record.tokenLabelsAndTaints = {{{"site", "north"}}};
                               record.ownLabelsAndTaints = {{}, {{"gpu", "x", "NoSchedule"}}};
                               co_return {};
                             })),
      Succeeds());
  const NodeRecord before = *records().find("shop");
  reopen();
  EXPECT_EQ(*records().find("shop"), before);
}

TEST_F(StoredRecords, EditsAtTheSameMomentAreAllKept) {
  std::array<std::optional<Result<>>, 3> outcomes;
  TaskSet editing;
  for (size_t i = 0; i < outcomes.size(); ++i) {
    editing.spawn(storeIn(outcomes.at(i), addKey(std::to_string(i))));
  }
  await(editing.untilEmpty());
  EXPECT_THAT(outcomes, testing::Each(testing::Optional(Succeeds())));
  EXPECT_EQ(records().find("shop")->keys.size(), 3);
}

TEST_F(StoredRecords, ARecordIsRemovedOnlyIfItPassesTheTest) {
  ASSERT_THAT(await(addKey("p")), Succeeds());
  EXPECT_EQ(await(records().removeIf("shop", [](const auto&) { return false; })), false);
  EXPECT_NE(records().find("shop"), nullptr);
  EXPECT_EQ(await(records().removeIf("shop", [](const auto&) { return true; })), true);
  reopen();
  EXPECT_EQ(records().find("shop"), nullptr);
}

TEST_F(StoredRecords, DamagedFileIsNamedAndLeftAsItIs) {
  const std::string rubbish(5000, 'x');
  ASSERT_THAT(writeFile(folder_ / "other.db", rubbish), Succeeds());
  EXPECT_THAT(openSqlite(folder_ / "other.db"),
              Fails(Fault::Unavailable, "other.db: file is not a database"));
  EXPECT_EQ(readFile(folder_ / "other.db"), rubbish);
}

// Its test says what a read finds, and what the watch reports.
struct RestorableBackend final : NodeBackend {
  Task<Result<std::optional<NodeRecord>>> get(std::string name) override {
    co_return stored.contains(name) ? std::optional(stored.at(name)) : std::nullopt;
  }
  Task<Result<uint64_t>> put(NodeRecord /*record*/) override { co_return 0; }
  Task<Result<>> remove(NodeRecord /*record*/) override { co_return {}; }
  Task<> follow(Observer observer) override {
    report = observer.changed;
    observer.loaded();
    co_return;
  }

  std::map<std::string, NodeRecord> stored;
  decltype(Observer::changed) report;
};

using RestoredRecords = StreamTest;

TEST_F(RestoredRecords, AnOlderVersionCountsOnlyIfTheStoreHasGoneBackToIt) {
  auto owned = std::make_unique<RestorableBackend>();
  RestorableBackend& backend = *owned;
  Records records(std::move(owned));
  await(records.load());
  const auto at = [](const char* name, uint64_t version) {
    return NodeRecord{.name = name, .version = version};
  };
  for (const char* name : {"lagging", "lost", "restored"}) backend.report(name, at(name, 90), 90);

  backend.stored = {{"lagging", at("lagging", 90)}, {"restored", at("restored", 5)}};
  backend.report("lagging", at("lagging", 80), 80);
  backend.report("lost", std::nullopt, 7);
  backend.report("restored", at("restored", 5), 5);
  awaitCondition([&] { return records.find("restored")->version == 5; });
  EXPECT_EQ(records.find("lost"), nullptr);
  EXPECT_EQ(records.find("lagging")->version, 90);
}

TEST(NodeRecord, ReadsFormatOne) {
  const NodeRecord record =
      NodeRecord::decode("shop",
                         R"({"format":1,"state":"admitted","addresses":["10.0.0.1"],"joined":5,
                             "keys":[{"purpose":"client-kubelet","sha256":"ab"}],
                             "followsKubelet":true,"certifiedAfter":7,"retiredKeys":["cd"]})")
          .value();
  EXPECT_EQ(record, (NodeRecord{"shop",
                                NodeState::Admitted,
                                "",
                                {ip("10.0.0.1")},
                                {{"client-kubelet", "ab"}},
                                WallTime(5s),
                                true,
                                WallTime(7s),
                                {"cd"}}));
  EXPECT_THAT(NodeRecord::decode("shop", R"({"format":2})"),
              Fails(Fault::Internal, "newer Postern"));
  EXPECT_THAT(NodeRecord::decode("shop", "{"), Fails(Fault::Internal, "damaged"));
}

TEST(NodeRecord, StaysSmallHoweverManyKeysANodeAsksFor) {
  NodeRecord record;
  for (int i = 0; i < 100; ++i) record.addKey({"p", std::to_string(i)});
  EXPECT_EQ(record.keys, (std::vector<NodeRecord::Key>{{"p", "98"}, {"p", "99"}}));
  EXPECT_EQ(record.retiredKeys.size(), 12);
}

}  // namespace
}  // namespace postern::store
