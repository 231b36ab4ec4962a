#include "gateway/shared_watches/feeds.h"

#include "async/manual_clock.h"
#include "gateway/shared_watches/bodies.h"
#include "kube/status.h"
#include "net/http/query.h"
#include "net/testing.h"

namespace postern::gateway::shared_watches {
namespace {

using kube::cache::Event;

const kube::cache::Type kServiceType{kube::cache::Encoding::Json, "v1", "Service"};

std::string serviceAt(uint64_t version, size_t padding = 0) {
  return fmt::format(R"({{"metadata":{{"name":"a","resourceVersion":"{}"}},"spec":"{}"}})", version,
                     std::string(padding, 'x'));
}

std::string modifiedAt(uint64_t version, size_t padding = 0) {
  return Event::encode("MODIFIED", kServiceType, serviceAt(version, padding));
}

// An API server with one Service, whose watches the test writes.
class SharedFeeds : public StreamTest {
 protected:
  struct Script final : Source {
    struct State {
      std::string unread;
      bool isCut = false;
      Signal changed;
    };
    Task<Result<Bytes>> read() override {
      while (state->unread.empty() && !state->isCut) co_await state->changed.wait();
      if (state->unread.empty()) co_return fail(Fault::Broken, "cut");
      co_return Bytes(std::exchange(state->unread, {}));
    }
    std::shared_ptr<State> state = std::make_shared<State>();
  };

  Task<Result<http::Response>> answer(http::Request request) {
    const http::Query query(request.target);
    if (!query.get("watch")) ++lists_;
    if (refusal_) co_return kube::statusResponse(*refusal_);
    std::string body = kube::cache::List::encode(kServiceType, version_, {serviceAt(version_)});
    if (query.get("sendInitialEvents")) {
      ++streamingLists_;
      body = Event::encode("ADDED", kServiceType, serviceAt(version_)) +
             Event::bookmark(kServiceType, version_, /*endsInitialEvents=*/true);
    }
    http::Response response = http::Response::of(200, "application/json", body);
    if (const auto after = query.get("resourceVersion")) {
      auto script = std::make_unique<Script>();
      upstream_[std::string(*after)] = script->state;
      response.body = std::move(script);
    }
    co_return response;
  }

  void emit(const std::string& watchedFrom, const std::string& frames, bool thenCut = false) {
    Script::State& state = *upstream_.at(watchedFrom);
    state.unread += frames;
    state.isCut = thenCut;
    state.changed.notify();
    pass(0s);
  }

  Result<Start> start(const Read& read, std::string user = "a") {
    return await(feeds_.start(read, std::move(user)));
  }

  std::unique_ptr<WatchBody> watch(const Read& read, const std::string& user = "a") {
    auto body = std::make_unique<WatchBody>(read, monitor_, std::make_shared<auth::User>(user),
                                            kube::RequestInfo());
    if (Start started = start(read, user).value(); started.events) {
      body->begin(std::move(started));
    } else {
      body->beginLater(feeds_.start(read, user, /*isHeadSent=*/true));
    }
    return body;
  }
  std::unique_ptr<WatchBody> watchFrom(uint64_t version, const std::string& user = "a") {
    return watch({.kind = Read::Kind::Watch, .version = version}, user);
  }

  // What it has to give now, and "end" if it then ends.
  std::string ready(Source& body) {
    for (std::string text;;) {
      std::optional<Result<Bytes>> bytes;
      TaskSet reading;
      reading.spawn(storeIn(bytes, body.read()));
      if (!bytes) return text;
      if (bytes->value().empty()) return text + "end";
      text += bytes->value().view();
    }
  }

  Task<Result<auth::Verdict>> review(const auth::User& user, const kube::RequestInfo& /*access*/) {
    ++reviews_;
    co_return auth::Verdict{user.name == refused_ ? auth::Decision::Deny : auth::Decision::Allow};
  }
  void pass(Duration time) { await(clock_.advance(time)); }

  ManualClock clock_;
  uint64_t version_ = 10;
  int lists_ = 0;
  int streamingLists_ = 0;
  size_t reviews_ = 0;
  std::string refused_;
  std::optional<Error> refusal_;
  std::map<std::string, std::shared_ptr<Script::State>> upstream_;  // By the version asked for.
  kube::Api api_{std::bind_front(&SharedFeeds::answer, this)};
  Feeds feeds_{api_};
  AccessMonitor monitor_{std::bind_front(&SharedFeeds::review, this), 10s};
};

TEST_F(SharedFeeds, AListIsNeverOlderThanAskedFor) {
  EXPECT_EQ(start({.version = 10})->snapshot->version, 10);
  EXPECT_FALSE(start({.version = 11}));
  emit("10", modifiedAt(11));
  EXPECT_THAT(start({.version = 11})->snapshot->bytes, testing::HasSubstr(serviceAt(11)));
  EXPECT_EQ(lists_, 1);
}

TEST_F(SharedFeeds, ASlowReaderIsEndedAndHoldsUpNobody) {
  const auto slow = watchFrom(10);
  const auto quick = watchFrom(10);
  for (uint64_t version = 11; version < 30; ++version) {
    const std::string frame = modifiedAt(version, 1'000'000);
    emit("10", frame);
    ASSERT_TRUE(ready(*quick) == frame);
  }
  EXPECT_EQ(ready(*slow), "end");
}

TEST_F(SharedFeeds, ASlowReaderLosesTheRestWithItsRight) {
  const auto body = watchFrom(10);
  emit("10", modifiedAt(11, 100'000));
  EXPECT_THAT(await(body->read()), Succeeds());
  refused_ = "a";
  pass(11s);
  EXPECT_THAT(await(body->read()), Fails(Fault::Forbidden, "lost the right"));
}

TEST_F(SharedFeeds, EachKubeletsRightToANamedObjectIsReviewed) {
  kube::RequestInfo access;
  access.name = "password";
  Signal withdrawal;
  std::list<AccessMonitor::Grant> grants;
  for (int i = 0; i < 100; ++i) {
    refused_ = fmt::format("system:node:{}", i);
    grants.emplace_back(monitor_, std::make_shared<auth::User>(refused_), access, withdrawal);
  }
  pass(11s);
  awaitCondition([&] { return grants.back().isWithdrawn(); });
  EXPECT_FALSE(grants.front().isWithdrawn());
}

TEST(SharedMemory, PinnedSnapshotsLeaveRoomForFeeds) {
  Memory memory;
  std::string text;
  text.reserve(Memory::kMost / 8 * 3);
  auto pinned = std::make_shared<Snapshot>(memory, 1, std::move(text));
  EXPECT_FALSE(memory.hasRoomForSnapshot(1));
  EXPECT_TRUE(memory.hasRoomForNew(Memory::kMost / 4));
  pinned.reset();
  EXPECT_TRUE(memory.hasRoomForSnapshot(1));
}

TEST_F(SharedFeeds, AWatcherMissesNothingWhenTheUpstreamWatchIsCut) {
  const auto body = watchFrom(10);
  version_ = 13;
  emit("10", modifiedAt(11), /*thenCut=*/true);
  pass(1s);
  emit("13", modifiedAt(14));
  EXPECT_EQ(ready(*body), modifiedAt(11));
  emit("11", modifiedAt(12) + modifiedAt(14));
  EXPECT_EQ(ready(*body), modifiedAt(12) + modifiedAt(14));
}

TEST_F(SharedFeeds, ARestoredEtcdEndsTheWatchersAndReplacesTheStore) {
  const auto body = watchFrom(10);
  EXPECT_EQ(start({})->snapshot->version, 10);
  version_ = 4;
  emit("10", "", /*thenCut=*/true);
  pass(1s);
  EXPECT_EQ(ready(*body), "end");
  EXPECT_EQ(start({})->snapshot->version, 4);
}

TEST_F(SharedFeeds, NothingIsServedWhileTheApiServerIsAway) {
  const auto body = watchFrom(10);
  refusal_ = Error{Fault::Unavailable, "away"};
  emit("10", "", /*thenCut=*/true);
  pass(1s);
  EXPECT_EQ(ready(*body), "end");
  EXPECT_FALSE(start({}));
}

TEST_F(SharedFeeds, AMissingRightIsAskedAboutOnceAMinute) {
  refusal_ = Error{Fault::Forbidden, "no"};
  EXPECT_FALSE(start({}));
  refusal_.reset();
  pass(59s);
  EXPECT_FALSE(start({}));
  pass(1s);
  EXPECT_TRUE(start({}));
  EXPECT_EQ(lists_, 2);
}

TEST_F(SharedFeeds, StreamingListsShareOnlyAListThatBeganAfterThem) {
  const Read streaming{
      .kind = Read::Kind::StreamingList, .takesBookmarks = true, .isConsistent = true};
  const auto first = watch(streaming);
  version_ = 11;
  std::vector<std::unique_ptr<WatchBody>> crowd(50);
  for (auto& body : crowd) body = watch(streaming);
  pass(1s);
  emit("10", modifiedAt(11) + modifiedAt(12));
  for (const auto& body : crowd) {
    const std::string text = ready(*body);
    EXPECT_TRUE(text.starts_with(Event::encode("ADDED", kServiceType, serviceAt(11))));
    EXPECT_TRUE(text.ends_with("\"true\"}}}}\n" + modifiedAt(12))) << text;
  }
  EXPECT_EQ(ready(*watch({.kind = Read::Kind::StreamingList, .version = 11})),
            Event::encode("ADDED", kServiceType, serviceAt(12)) +
                Event::bookmark(kServiceType, 12, /*endsInitialEvents=*/true));
  EXPECT_EQ(streamingLists_, 2);
}

TEST_F(SharedFeeds, AStreamingListGoesOnAfterACutWhileItWaited) {
  const Read streaming{.kind = Read::Kind::StreamingList, .isConsistent = true};
  watch(streaming);
  const auto waiting = watch(streaming);
  emit("10", "", /*thenCut=*/true);
  pass(1s);
  emit("10", modifiedAt(11));
  EXPECT_THAT(ready(*waiting), testing::EndsWith(modifiedAt(11)));
}

TEST_F(SharedFeeds, AnExpiredVersionDoesNotTakeALaterOneWithIt) {
  const auto expired = watchFrom(2);
  std::optional<Result<Start>> later;
  TaskSet asking;
  asking.spawn(storeIn(later, feeds_.start({.kind = Read::Kind::Watch, .version = 7}, "a")));
  const std::string gone = Event::encode("ERROR", {kServiceType.encoding, "v1", "Status"}, "{}");
  emit("2", gone);
  EXPECT_EQ(ready(*expired), gone + "end");
  EXPECT_TRUE(later.value());
  EXPECT_TRUE(upstream_.contains("7"));
}

TEST_F(SharedFeeds, ANewQuestionDisplacesTheLeastWatchedOfAFullTable) {
  std::vector<std::unique_ptr<WatchBody>> watches;
  const auto ask = [&](size_t number) {
    const Read read{{.selectors = fmt::format("labelSelector=a{}", number)}, Read::Kind::Watch, 10};
    watches.push_back(watch(read, std::to_string(number)));
  };
  for (size_t i = 0; i < Feeds::kMost; ++i) ask(i);
  for (size_t i = 1; i < Feeds::kMost; ++i) ask(i);
  ask(Feeds::kMost);
  EXPECT_EQ(ready(*watches[0]), "end");
  EXPECT_EQ(ready(*watches[1]), "");
}

TEST_F(SharedFeeds, AWatchEndsInTimeWithABookmarkIfItTakesThem) {
  const auto with = watch({{}, Read::Kind::Watch, 10, /*takesBookmarks=*/true, false, 30s});
  const auto without = watch({{}, Read::Kind::Watch, 10, /*takesBookmarks=*/false, false, 30s});
  const std::string bookmark = Event::bookmark(kServiceType, 15);
  emit("10", bookmark);
  pass(29s);
  EXPECT_EQ(ready(*with), bookmark);
  EXPECT_EQ(ready(*without), "");
  pass(1s);
  EXPECT_EQ(ready(*with), bookmark + "end");
  EXPECT_EQ(ready(*without), "end");
}

TEST_F(SharedFeeds, AFleetCostsFewReviewsAndLosesItsWatchesTogether) {
  std::vector<std::unique_ptr<WatchBody>> fleet(100);
  for (auto& body : fleet) body = watchFrom(10, "kube-proxy");
  const auto other = watchFrom(10, "other");
  pass(10s);
  EXPECT_EQ(reviews_, AccessMonitor::kReviewsOfGroup + 1);
  refused_ = "kube-proxy";
  pass(10s);
  emit("10", modifiedAt(11));
  for (const auto& body : fleet) EXPECT_EQ(ready(*body), "end");
  EXPECT_EQ(ready(*other), modifiedAt(11));
}

TEST_F(SharedFeeds, OneUserOpensOnlyAFewAndUnusedOnesClose) {
  const auto question = [](size_t number) {
    return Read{{.selectors = fmt::format("labelSelector=a{}", number)}, Read::Kind::Watch, 10};
  };
  std::vector<Start> held;
  while (held.size() < Feeds::kMostOfOneUser) held.push_back(start(question(held.size())).value());
  EXPECT_FALSE(start(question(99)));
  EXPECT_TRUE(start(question(99), "b"));
  held.clear();
  pass(2 * Feeds::kLongestUnused);
  metrics::Report report;
  feeds_.report(report);
  EXPECT_THAT(report.text(), testing::HasSubstr("postern_shared_watch_memory_bytes 0\n"));
}

}  // namespace
}  // namespace postern::gateway::shared_watches
