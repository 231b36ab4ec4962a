#include <deque>
#include <optional>

#include "async/manual_clock.h"
#include "async/testing.h"
#include "gateway/filters/filters.h"

namespace postern::gateway {
namespace {

// Every pod is on the node "shop".
class ShopThatMayBeAway final : public Nodes {
 public:
  [[nodiscard]] Result<> checkKubeletPresent(const std::string& node,
                                             std::optional<uint16_t> /*port*/) const override {
    if (node != "shop" || !isAway) return {};
    return fail(Fault::Unreachable, "node shop is away");
  }
  [[nodiscard]] std::string nodeOfPod(const std::string& /*key*/) const override { return "shop"; }

  [[nodiscard]] Result<> checkLoaded() const override { return {}; }
  [[nodiscard]] const std::string& localNode() const override { return localNode_; }
  [[nodiscard]] std::optional<uint16_t> kubeletPort(const std::string& /*node*/) const override {
    return {};
  }
  [[nodiscard]] std::vector<Host> hostsOf(const std::string& /*node*/,
                                          std::optional<uint16_t> /*port*/) const override {
    return {};
  }
  [[nodiscard]] std::string refusalOfPortZero(const std::string& /*host*/) const override {
    return {};
  }
  std::optional<std::string> identifyDial(const HostPort& /*target*/) override { return {}; }
  Task<Result<KubeletConnection>> dialKubelet(HostPort /*kubelet*/) override {
    co_return fail(Fault::Internal, "unused");
  }

  bool isAway = true;

 private:
  std::string localNode_;
};

class RequestsToAwayNode : protected ManualClock, public LoopTest {
 protected:
  static constexpr std::string_view kLog = "/api/v1/namespaces/default/pods/web/log";

  const std::optional<http::Response>& ask(std::string_view target) {
    http::Request& request = requests_.emplace_back(http::Request{.target = std::string(target)});
    asking_.spawn(storeIn(answers_.emplace_back(), chain_.serve(peer_, request)));
    return answers_.back();
  }

  filters::Answer putInGroup(Exchange& exchange, Next next) {
    exchange.caller.user = std::make_shared<auth::User>(auth::User{.groups = {group_}});
    return next(exchange);
  }

  Task<Result<http::Response>> answerInTime(auth::Call& /*call*/) {
    co_await sleepFor(timeToAnswer_);
    co_return http::Response();
  }

  ShopThatMayBeAway nodes_;
  std::string group_ = "system:masters";
  Duration timeToAnswer_ = 5min;
  const auth::Peer peer_{};
  const auth::Authorizer authorizer_ = auth::allowMasters;
  const std::vector<auth::Route> routes_{
      {"*", "/*", auth::Access::ApiServer,
       std::bind_front(&RequestsToAwayNode::answerInTime, this)}};
  Chain chain_{
      {{"request_info", std::bind_front(filters::requestInfo, std::cref(routes_))},
       {"authentication", std::bind_front(&RequestsToAwayNode::putInGroup, this)},
       {"pod_node", std::bind_front(filters::podNode, &nodes_)},
       {"away_node", std::bind_front(filters::awayNode, std::cref(authorizer_), &nodes_)}}};
  std::deque<http::Request> requests_;
  std::deque<std::optional<http::Response>> answers_;
  TaskSet asking_;
};

TEST_F(RequestsToAwayNode, ThoseForItsKubeletAreRefusedAfterTwoSeconds) {
  const auto& log = ask(kLog);
  const auto& proxied = ask("/api/v1/nodes/shop/proxy/metrics");
  const auto& elsewhere = ask("/api/v1/nodes/farm/proxy/metrics");
  const auto& pod = ask("/api/v1/namespaces/default/pods/web");
  await(advance(1999ms));
  EXPECT_FALSE(log || proxied);
  await(advance(1ms));
  EXPECT_EQ(log.value().status, 503);
  EXPECT_EQ(log.value().reason, "node shop is away");
  EXPECT_EQ(proxied.value().status, 503);
  await(advance(1min));
  EXPECT_FALSE(elsewhere || pod);
}

TEST_F(RequestsToAwayNode, ASlowOneIsRefusedOnlyOnceTheNodeIsAway) {
  nodes_.isAway = false;
  const auto& log = ask(kLog);
  await(advance(1min));
  EXPECT_FALSE(log);
  nodes_.isAway = true;
  await(advance(1s));
  EXPECT_EQ(log.value().status, 503);
}

TEST_F(RequestsToAwayNode, ACallerWhoMayNotAskHearsOnlyTheApiServer) {
  group_ = "staff";
  timeToAnswer_ = 10s;
  const auto& log = ask(kLog);
  await(advance(10s));
  EXPECT_EQ(log.value().status, 200);
}

}  // namespace
}  // namespace postern::gateway
