#include "gateway/filters/fairness.h"

#include <deque>
#include <optional>
#include <utility>

#include "async/connection_share.h"
#include "gateway/filters/filters.h"
#include "gateway/priority.h"
#include "net/testing.h"

namespace postern::gateway {
namespace {

Task<Result<http::Response>> answerOk(auth::Call& /*call*/) {
  co_return http::Response{.body = sourceOf("ok")};
}

// Takes the caller for whoever its certificate names.
filters::Answer believeCertificate(Exchange& exchange, Next next) {
  exchange.caller.proof = auth::Caller::Proof::Certificate;
  exchange.caller.user = std::make_shared<auth::User>(exchange.caller.certificate()->toUser());
  return next(exchange);
}

filters::Answer readPodNode(Exchange& exchange, Next next) {
  exchange.podNode = exchange.request.headers.get("node");
  return next(exchange);
}

class Shares : public StreamTest {
 protected:
  static constexpr std::string_view kWatch = "/api/v1/pods?watch=1";

  const auth::Peer& connect(const std::string& user, const std::string& node = "") {
    auth::Peer& peer = peers_.emplace_back();
    peer.presented = auth::ClientCertificate{.user = user, .issuedTo = node};
    peer.share =
        std::make_shared<ConnectionShare>(pools_.connections, memory_, pools_.refusedConnections);
    peer.share->claim({user + node});
    return peer;
  }

  // How many of `wanted` are answered. They stay open, on two loops' chains in turn.
  int open(const auth::Peer& peer, std::string_view target, int wanted,
           const http::Headers& headers = {}) {
    for (int opened = 0; opened < wanted; ++opened) {
      http::Request& request = requests_.emplace_back(http::Request{
          .target = std::string(target), .headers = headers, .overHttp2 = overHttp2_});
      auto dropped = then<http::Response>(peer.share->displaced()->wait(), {.status = 0});
      Chain& chain = opened % 2 == 0 ? oneChain_ : otherChain_;
      http::Response response = await(race(chain.serve(peer, request), std::move(dropped)));
      if (response.status != 200) return opened;
      responses_.push_back(std::move(response));
    }
    return wanted;
  }

  Chain chainOf(filters::Fairness& fairness) {
    return Chain({{"lobby", filters::memoryLimit},
                  {"request_info", std::bind_front(filters::requestInfo, std::cref(routes_))},
                  {"authentication", believeCertificate},
                  {"pod_node", readPodNode},
                  {"fairness", std::ref(fairness)}});
  }

  const Settings settings_{.mostUpgrades = 10, .longRunningPerUser = 1100};
  const std::vector<auth::Route> routes_{{"*", "/own", auth::Access::Joiner, answerOk},
                                         {"*", "/*", auth::Access::ApiServer, answerOk}};
  SharedPools pools_{settings_};
  FairShare memory_{"blocks", 10};
  bool overHttp2_ = false;
  filters::Fairness one_{settings_, pools_};
  filters::Fairness other_{settings_, pools_};
  Chain oneChain_ = chainOf(one_);
  Chain otherChain_ = chainOf(other_);
  std::deque<auth::Peer> peers_;
  std::deque<http::Request> requests_;
  std::deque<http::Response> responses_;
};

TEST_F(Shares, UsersCapCoversAllLoopsAndEachNodesKubeProxyHasItsOwn) {
  EXPECT_EQ(open(connect("system:kube-proxy", "shop"), kWatch, 2000), 1100);
  EXPECT_EQ(open(connect("system:kube-proxy", "shop"), kWatch, 1), 0);
  EXPECT_EQ(open(connect("system:kube-proxy", "farm"), kWatch, 1), 1);
}

TEST_F(Shares, AUserGetsTheSameSeatsOnOneLoopAsOnTwo) {
  const auth::Peer& alice = connect("alice");
  const FairQueue& seats = pools_.levels[std::to_underlying(Priority::Users)].reads;
  for (Chain* second : {&oneChain_, &otherChain_}) {
    std::deque<std::optional<http::Response>> unread;
    TaskSet asking;
    for (int i = 0; i < 100; ++i) {
      http::Request& request = requests_.emplace_back(http::Request{.target = "/version"});
      Chain& chain = i % 2 == 0 ? oneChain_ : *second;
      asking.spawn(storeIn(unread.emplace_back(), chain.serve(alice, request)));
    }
    EXPECT_EQ(seats.waiting(), 40U);  // Users have 15% of the 400 seats.
  }
}

TEST_F(Shares, StreamsToOnePodLeaveMostOfItsNodesTunnelToOthers) {
  const std::string pods = "/api/v1/namespaces/default/pods/";
  const auth::Peer& alice = connect("alice");
  EXPECT_EQ(open(alice, pods + "a/log?follow=1", 2000), 1024);
  EXPECT_EQ(open(alice, pods + "https:a:443/proxy/", 1), 0);
  EXPECT_EQ(open(alice, pods + "b/log?follow=1", 1), 1);
  EXPECT_EQ(open(connect("bob"), pods + "a/log?follow=1", 1), 1);
}

TEST_F(Shares, UpgradesAreSharedOnceTheyAreAllTaken) {
  const std::string_view exec = "/api/v1/namespaces/default/pods/a/exec";
  const http::Headers upgrade{{"connection", "upgrade"}, {"upgrade", "websocket"}};
  const auth::Peer& alice = connect("alice");
  EXPECT_EQ(open(alice, exec, 100, upgrade), 10);
  EXPECT_EQ(open(connect("bob"), exec, 100, upgrade), 5);
  await(alice.share->displaced()->wait());
}

TEST_F(Shares, AUsersStreamsToAllPodsOfANodeCountTogether) {
  const std::string pods = "/api/v1/namespaces/default/pods/";
  const auth::Peer& alice = connect("alice");
  EXPECT_EQ(open(alice, pods + "a/log?follow=1", 1000, {{"node", "shop"}}), 1000);
  EXPECT_EQ(open(alice, pods + "b/log?follow=1", 1000, {{"node", "shop"}}), 24);
  EXPECT_EQ(open(alice, pods + "c/log?follow=1", 1, {{"node", "farm"}}), 1);
  EXPECT_EQ(open(connect("bob"), pods + "b/log?follow=1", 1, {{"node", "shop"}}), 1);
}

TEST_F(Shares, AUsersStreamsToAllServicesCountTogether) {
  const auth::Peer& alice = connect("alice");
  EXPECT_EQ(open(alice, "/api/v1/namespaces/one/services/a/proxy/", 1000), 1000);
  EXPECT_EQ(open(alice, "/api/v1/namespaces/two/services/https:b:443/proxy/", 1000), 24);
  EXPECT_EQ(open(connect("bob"), "/api/v1/namespaces/one/services/a/proxy/", 1), 1);
}

TEST_F(Shares, AUsersStreamsToANodeCountWithThoseToItsPods) {
  const auth::Peer& alice = connect("alice");
  EXPECT_EQ(open(alice, "/api/v1/namespaces/one/pods/a/proxy/", 1000, {{"node", "shop"}}), 1000);
  EXPECT_EQ(open(alice, "/api/v1/nodes/shop:9100/proxy/", 1000), 24);
  EXPECT_EQ(open(alice, "/api/v1/nodes/farm/proxy/", 1), 1);
}

TEST_F(Shares, AWatchWithALargeHeadCountsAsAnUpgrade) {
  const http::Headers large{{"x-large", std::string(http::kSmallMessage, 'x')}};
  EXPECT_EQ(open(connect("alice"), kWatch, 100, large), 10);
}

TEST_F(Shares, OverHttp2ADisplacedRequestEndsAlone) {
  overHttp2_ = true;
  const http::Headers large{{"x-large", std::string(http::kSmallMessage, 'x')}};
  const auth::Peer& alice = connect("alice");
  ASSERT_EQ(open(alice, kWatch, 10, large), 10);
  ASSERT_EQ(open(connect("bob"), kWatch, 1, large), 1);
  Result<Bytes> last;
  for (int turns = 0; last && turns < 10'000; ++turns) {
    await(sleepFor(1ms));
    last = await(responses_[9].body->read());
  }
  EXPECT_THAT(last, Fails(Fault::Busy, "gave way"));
  EXPECT_EQ(receiveAll(*responses_[8].body), "ok");
  EXPECT_FALSE(await(
      race(then<bool>(alice.share->displaced()->wait(), true), then<bool>(sleepFor(0s), false))));
}

TEST_F(Shares, RequestsCountByTheirBytesUntilTheyEndButAWatchOnlyUntilItStarts) {
  const http::Headers large{{"x-large", std::string(60'000, 'x')}};
  EXPECT_EQ(open(connect("watcher"), kWatch, 100, large), 100);
  const int held = open(connect("greedy"), "/own", 100, large);
  EXPECT_GE(held, 5);
  EXPECT_LE(held, 11);
  responses_.clear();
  EXPECT_EQ(open(connect("next"), "/own", 100, large), held);
}

TEST_F(Shares, AWatchsLongTargetCountsUntilItEnds) {
  const std::string target = std::string(kWatch) + "&x=" + std::string(60'000, 'x');
  const int held = open(connect("greedy"), target, 100);
  EXPECT_GE(held, 5);
  EXPECT_LE(held, 11);
}

TEST_F(Shares, AConnectionWithNoShareIsServed) {
  auth::Peer& peer = peers_.emplace_back();
  peer.presented = auth::ClientCertificate{.user = "alice"};
  http::Request request{.target = std::string(kWatch)};
  EXPECT_EQ(await(oneChain_.serve(peer, request)).status, 200);
}

}  // namespace
}  // namespace postern::gateway
