#include "api_cache/node/cache.h"

#include <deque>

#include "api_cache/testing.h"
#include "async/manual_clock.h"
#include "net/testing.h"

namespace postern::api_cache {
namespace {

using protobuf::field;
using protobuf::numberField;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kPods = "/api/v1/pods";
constexpr const char* kSlices = "/apis/discovery.k8s.io/v1/endpointslices";

// The test is the server.
class CacheRules : protected ManualClock, public StreamTest {
 protected:
  CacheRules() {
    await(advance(1min));
    upstream_.bypassChannels(true);
  }

  Task<Result<http::Response>> answerAsServer() {
    http::Response next = std::move(answers_.at(0));
    answers_.pop_front();
    co_return next;
  }
  void willAnswer(std::string_view body, int status = 200) {
    answers_.push_back(http::Response::of(status, contentTypeOf(Encoding::Protobuf), body));
  }
  http::Response ask(std::string target, const Credentials& who = {}, std::string method = "GET",
                     std::string_view body = {}) {
    http::Request request{.method = std::move(method), .target = std::move(target)};
    if (!body.empty()) request.setBody("application/json", body);
    return await(cache_.serve(who, request));
  }
  std::string bodyOf(const http::Response& response) { return receiveAll(*response.body).value(); }
  // Gives the client's end. The server's is `events_`.
  http::Response watch(const std::string& target) {
    Pair ends = unixPair();
    events_ = std::move(ends.second);
    willAnswer("");
    answers_.back().body = std::move(ends.first);
    return ask(target);
  }
  Event nextOf(const http::Response& watching) {
    return Event::parse(Encoding::Protobuf, receive(*watching.body, 1)).value();
  }
  void pass(const http::Response& watching, std::string_view verb, const std::string& object) {
    send(*events_, Event::encode(verb, pods_, object));
    EXPECT_EQ(nextOf(watching).verb, verb);
  }
  std::vector<std::string> keysOffline(const std::string& target, const Credentials& who = {}) {
    upstream_.bypassChannels(false);
    const http::Response response = ask(target, who);
    upstream_.bypassChannels(true);
    if (response.status != 200) return {std::to_string(response.status)};
    const List list = List::parse(Encoding::Protobuf, bodyOf(response)).value();
    std::vector<std::string> keys(list.items.size());
    std::ranges::transform(list.items, keys.begin(), &Object::key);
    return keys;
  }

  Type pods_ = typeOf("Pod");
  std::deque<http::Response> answers_;
  std::unique_ptr<Stream> events_;
  Link link_{Mode::Memory};
  Store store_{size_t{1} << 20, false};
  Views views_{"own CA"};
  Upstream upstream_{link_, store_, [this](auto&&...) { return answerAsServer(); }};
  Cache cache_{upstream_, store_, views_};
};

TEST_F(CacheRules, WhatItHasNeverSeenIsAnErrorAndNotAnEmptyList) {
  EXPECT_THAT(keysOffline(kPods), ElementsAre("503"));
  willAnswer(listOf(pods_, 5, {}));
  ask(kPods);
  EXPECT_THAT(keysOffline(kPods), ElementsAre());
  EXPECT_THAT(keysOffline(kPods + std::string("?resourceVersion=6")), ElementsAre("503"));
}

TEST_F(CacheRules, AStreamingListCountsOnlyOnceItHasEnded) {
  const http::Response watching = watch(kPods + std::string("?watch=1&sendInitialEvents=true"));
  pass(watching, "ADDED", objectCalled("a", 3));
  EXPECT_THAT(keysOffline(kPods), ElementsAre("503"));
  pass(watching, "BOOKMARK", objectCalled("", 5, field(2, "k8s.io/initial-events-end")));
  pass(watching, "ADDED", objectCalled("b", 6));
  EXPECT_THAT(keysOffline(kPods), ElementsAre("default/a", "default/b"));
  EXPECT_THAT(keysOffline(kPods + std::string("?watch=1&sendInitialEvents=true")),
              ElementsAre("503"));
}

TEST_F(CacheRules, AnEventIsNotAppliedOverALaterListOrAcrossAGap) {
  willAnswer(listOf(pods_, 9, {objectCalled("b", 9)}));
  ask(kPods);
  const http::Response watching = watch(kPods + std::string("?watch=1&resourceVersion=2"));
  pass(watching, "ADDED", objectCalled("a", 3));
  pass(watching, "DELETED", objectCalled("a", 9));
  EXPECT_THAT(keysOffline(kPods), ElementsAre("default/b"));

  willAnswer(listOf(pods_, 3, {objectCalled("a", 3)}));  // From an API server that lags.
  ask(kPods);
  pass(watching, "ADDED", objectCalled("c", 10));
  EXPECT_EQ(bodyOf(watching), "");
  EXPECT_THAT(keysOffline(kPods), ElementsAre("default/a"));
}

TEST_F(CacheRules, APodKeepsItsEntriesWhenItsTokenIsRenewedAndGetsTheRealOneOffline) {
  const std::string path = "/api/v1/namespaces/a/serviceaccounts/b/token";
  const auto issue = [&](std::string_view pod, std::string_view token) {
    willAnswer(Document::encode(typeOf("TokenRequest"), field(3, field(1, token))), 201);
    ask(path, {}, "POST", pod);
    return Credentials{Credentials::Kind::Header, fmt::format("Bearer {}", token)};
  };
  const Credentials first = issue("till", "first");
  willAnswer(listOf(pods_, 5, {objectCalled("a", 3)}));
  ask(kPods, first);
  EXPECT_THAT(keysOffline(kPods, issue("till", "second")), ElementsAre("default/a"));
  EXPECT_THAT(keysOffline(kPods, issue("safe", "third")), ElementsAre("503"));
  EXPECT_THAT(keysOffline(kPods), ElementsAre("503"));
  const size_t entries = store_.entryCount();
  for (const char* token : {"fourth", "fifth", "second"}) issue("till", token);
  EXPECT_EQ(store_.entryCount(), entries);
  upstream_.bypassChannels(false);
  EXPECT_THAT(bodyOf(ask(path, {}, "POST", "till")), HasSubstr("second"));
  EXPECT_EQ(ask(path, {}, "POST", "new").status, 503);
  EXPECT_EQ(ask(path, first, "POST", "till").status, 503);
}

TEST_F(CacheRules, ASliceFollowsAPodsNewAddressOfflineAndTheServerAfterwards) {
  const std::string endpoint = field(1, "10.42.0.5") +
                               field(2, numberField(1, 1) + numberField(2, 1)) +
                               field(4, field(4, "uid"));
  const std::string slice = objectCalled("web", 3, field(2, endpoint) + field(4, "IPv4"));
  willAnswer(listOf(typeOf("EndpointSlice", "discovery.k8s.io/v1"), 8, {slice}));
  ask(kSlices);
  const http::Response watching = watch(kSlices + std::string("?watch=1&resourceVersion=8"));
  upstream_.bypassChannels(false);
  const char* patch = R"({"metadata": {"uid": "uid"}, "status": {"podIPs":
      [{"ip": "10.42.0.5", "$patch": "delete"}, {"ip": "10.42.0.2"}]}})";
  EXPECT_EQ(ask("/api/v1/namespaces/default/pods/web/status", {}, "PATCH", patch).status, 503);
  const Object moved = nextOf(watching).document.object;
  EXPECT_EQ(protobuf::at(moved.bytes, {2, 1}), "10.42.0.2");
  EXPECT_EQ(moved.version, 8);
  upstream_.bypassChannels(true);
  await(advance(1min));
  EXPECT_EQ(protobuf::at(nextOf(watching).document.object.bytes, {2, 1}), "10.42.0.5");
}

TEST_F(CacheRules, AnUnwatchedSecretStaysWhileAPodNamesIt) {
  const std::string named = "/api/v1/namespaces/default/secrets?fieldSelector=metadata.name%3D";
  willAnswer(listOf(pods_, 5, {objectCalled("a", 3, field(2, "in-use"))}));
  ask(kPods);
  for (const char* name : {"in-use", "former"}) {
    willAnswer(listOf(typeOf("Secret"), 5, {objectCalled(name, 3)}));
    ask(named + name);
  }
  for (int hour = 0; hour < 48; ++hour) cache_.age(1h);
  EXPECT_THAT(keysOffline(named + "in-use"), ElementsAre("default/in-use"));
  EXPECT_THAT(keysOffline(named + "former"), ElementsAre("503"));
}

TEST_F(CacheRules, APodThatReadsNoAnswerIsRefusedAndTheKubeletIsNot) {
  const Credentials pod{Credentials::Kind::Header, "Bearer a"};
  for (const Credentials& who : {pod, Credentials()}) {
    willAnswer(listOf(pods_, 5, {objectCalled("a", 3, field(2, std::string(500'000, 'x')))}));
    ask(kPods, who);
  }
  upstream_.bypassChannels(false);
  std::vector<http::Response> unread;
  do {
    unread.push_back(ask(kPods, pod));
  } while (unread.back().status == 200);
  EXPECT_EQ(unread.back().status, 429);
  EXPECT_EQ(unread.size(), 1 + PodShare::kMostBytes / 500'100);
  EXPECT_EQ(ask(kPods).status, 200);
  unread.clear();
  EXPECT_EQ(ask(kPods, pod).status, 200);
}

TEST_F(CacheRules, AListThatAPodLeavesUnfinishedCostsTheKubeletNothing) {
  willAnswer(listOf(pods_, 5, {objectCalled("a", 3)}));
  ask(kPods);
  const std::string page = field(1, field(3, "more")) +
                           field(2, objectCalled("b", 4, field(2, std::string(2'000'000, 'x'))));
  willAnswer(Document::encode(typeOf("PodList"), page));
  ask(kPods, {Credentials::Kind::Header, "Bearer a"});
  willAnswer(listOf(pods_, 6, {}));
  ask(kSlices);
  EXPECT_THAT(keysOffline(kPods), ElementsAre("default/a"));
}

TEST_F(CacheRules, PodsEntriesMakeRoomBeforeTheNodesAndAnUnwatchedSecretExpires) {
  const std::string secrets = "/api/v1/namespaces/a/secrets";
  for (const std::string& path : {std::string(kPods), secrets}) {
    willAnswer(listOf(pods_, 5, {objectCalled("a", 3)}));
    ask(path);
  }
  for (uint64_t number = 0; number < 20; ++number) {
    willAnswer(
        listOf(pods_, 5, {objectCalled("big", number, field(2, std::string(200'000, 'x')))}));
    ask(kPods, {Credentials::Kind::Header, std::to_string(number)});
    EXPECT_LE(store_.memory(), size_t{1} << 20);
  }
  EXPECT_THAT(keysOffline(secrets), ElementsAre("default/a"));
  cache_.age(2h);
  EXPECT_THAT(keysOffline(secrets), ElementsAre("503"));
  EXPECT_THAT(keysOffline(kPods), ElementsAre("default/a"));
}

}  // namespace
}  // namespace postern::api_cache
