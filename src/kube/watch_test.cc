#include "kube/watch.h"

#include <deque>
#include <string>
#include <vector>

#include "net/http/http2_exchange.h"
#include "net/pki/authority.h"
#include "net/testing.h"

namespace postern::kube {
namespace {

// A scripted API server, since the real one cannot be made to forget its history on cue.
class Watching : public StreamTest {
 protected:
  Task<> serve() {
    const auto serving = ca_.issueWithNewKey({.commonName = "api", .addresses = {ip("127.0.0.1")}},
                                             pki::Usage::Server, 1h);
    auto socket = std::make_unique<Socket>(co_await listener_->accept(), Socket::Kind::Tcp);
    auto secured = co_await tls::Connection::accept(
        std::move(socket), tls::Context::forServer(serving, {"h2"}).value());
    const http::Handler handler = std::bind_front(&Watching::answer, this);
    co_await http::serveHttp2(std::move(secured).value(), handler);
  }

  Task<http::Response> answer(http::Request& request) {
    targets_.push_back(request.target);
    if (script_.empty()) co_await forever();
    const std::string body = script_.front();
    script_.pop_front();
    times_.push_back(Clock::now());
    const bool isStatus = body.size() == 3;
    auto response = http::Response::of(isStatus ? std::stoi(body) : 200, "application/json", body);
    if (body == "429") response.headers.add("retry-after", "1");
    co_return response;
  }

  // What the watch reports, once it has used up the script. An answer is a body, or a status.
  // "-" is a deletion that was seen, and "?" an object that went missing.
  // With a second script, the watch is then cancelled and run again.
  std::vector<std::string> changesOver(std::deque<std::string> script,
                                       std::deque<std::string> second = {}) {
    Api api(network_, {{.authority = listener_->address()},
                       tls::Context::forClient(pki::Trust(ca_.bundle())).value()});
    std::vector<std::string> changes;
    Watch watch(api, "/things", "", [&](const Watch::Change& change) {
      const char* absence = change.deleted != nullptr ? "-" : "?";
      changes.push_back((change.object != nullptr ? "+" : absence) + change.key);
    });
    TaskSet serving;
    serving.spawn(serve());
    for (const auto* answers : {&script, &second}) {
      if (answers->empty()) continue;
      const size_t requests = targets_.size() + answers->size() + 1;
      script_ = *answers;
      TaskSet running;
      running.spawn(watch.run());
      awaitCondition([&] { return targets_.size() == requests; });
    }
    return changes;
  }

  pki::Authority ca_ = pki::Authority::create("ca");
  std::unique_ptr<Listener> listener_ = Listener::onTcp({"127.0.0.1", 0}).value();
  Network network_;
  std::deque<std::string> script_;
  std::vector<std::string> targets_;
  std::vector<Clock::time_point> times_;
};

std::string listOf(std::string_view name, int version) {
  return fmt::format(
      R"({{"metadata":{{"resourceVersion":"{}"}},"items":[{{"metadata":{{"name":"{}"}}}}]}})",
      version, name);
}

TEST_F(Watching, PagesThenResumesFromTheLastEvent) {
  const auto changes = changesOver({
      R"({"metadata":{"continue":"p/2"},"items":[{"metadata":{"name":"a"}}]})",
      R"({"metadata":{"resourceVersion":"5"},"items":[{"metadata":{"namespace":"n","name":"b"}}]})",
      R"({"type":"DELETED","object":{"metadata":{"name":"a","resourceVersion":"6"}}})"
      "\n"
      R"({"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"9"}}})"
      "\n",
      listOf("unread", 9),
  });
  EXPECT_THAT(changes, testing::ElementsAre("+a", "+n/b", "-a"));
  EXPECT_THAT(targets_[1], testing::EndsWith("continue=p%2F2"));
  EXPECT_THAT(targets_[2], testing::EndsWith("resourceVersion=5"));
  EXPECT_THAT(targets_[4], testing::EndsWith("resourceVersion=9"));
}

TEST_F(Watching, GoesOnFromItsVersionWhenItIsRunAgain) {
  EXPECT_THAT(changesOver({listOf("a", 5)}, {listOf("unread", 8)}), testing::ElementsAre("+a"));
  EXPECT_THAT(targets_[2], testing::EndsWith("limit=1"));
  EXPECT_THAT(targets_[3], testing::EndsWith("resourceVersion=5"));
}

TEST_F(Watching, AsksForLessWhenAPageIsTooLarge) {
  const auto changes = changesOver({
      std::string(kLargestReply + 1, ' '),
      R"({"metadata":{"resourceVersion":"5"},"items":[{"metadata":{"name":"a"}}]})",
  });
  EXPECT_THAT(changes, testing::ElementsAre("+a"));
  EXPECT_THAT(targets_[1], testing::HasSubstr("limit=64&"));
}

TEST_F(Watching, ReportsWhatWasDeletedWhileItCouldNotWatch) {
  const auto changes = changesOver({
      R"({"metadata":{"resourceVersion":"5"},"items":[{"metadata":{"name":"a"}}]})",
      R"({"type":"ERROR","object":{"code":410,"message":"too old resource version"}})"
      "\n",
      R"({"metadata":{"resourceVersion":"50"},"items":[{"metadata":{"name":"b"}}]})",
  });
  EXPECT_THAT(changes, testing::ElementsAre("+a", "+b", "?a"));
}

TEST_F(Watching, ListsAgainWhenTheClusterHasGoneBackInTime) {
  const auto changes = changesOver({listOf("a", 50), "", listOf("b", 7), listOf("b", 7)});
  EXPECT_THAT(changes, testing::ElementsAre("+a", "+b", "?a"));
  EXPECT_THAT(targets_[4], testing::EndsWith("resourceVersion=7"));
}

TEST_F(Watching, ListsAgainAfterAnOutageThoughTheVersionHasCaughtUp) {
  const auto changes = changesOver({listOf("a", 50), "", "503", listOf("b", 60)});
  EXPECT_THAT(changes, testing::ElementsAre("+a", "+b", "?a"));
}

TEST_F(Watching, WaitsAsLongAsItIsAskedToAndThenResumes) {
  const auto changes = changesOver({listOf("a", 5), "429", listOf("unread", 5)});
  EXPECT_THAT(changes, testing::ElementsAre("+a"));
  EXPECT_GE(times_[2] - times_[1], 1s);
  EXPECT_THAT(targets_[3], testing::EndsWith("resourceVersion=5"));
}

}  // namespace
}  // namespace postern::kube
