#include "fleet/exchange.h"

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "async/cross_loop.h"
#include "net/lines.h"

namespace postern::fleet {
namespace {

constexpr std::string_view kHistoryPath = "/postern/v1/link/history";
constexpr size_t kNodesInPart = 128;
constexpr size_t kLongestHistoryLine = size_t{256} * 1024;
// A server of an earlier release has none to tell.
constexpr Duration kPauseAfterRefusal = 30s;

// It is read at its reader's pace, and holds nothing but a cursor.
class HistoryFeed final : public Source {
 public:
  HistoryFeed(Histories& histories, Loop& control) : histories_(histories), control_(control) {}

  Task<Result<Bytes>> read() override {
    Part part = co_await runOn(control_, std::bind_front(nextPart, std::ref(histories_), cursor_));
    cursor_ = std::move(part.cursor);
    co_return Bytes(part.text);
  }

 private:
  struct Part {
    Histories::Cursor cursor;
    std::string text;
  };

  static Task<Part> nextPart(Histories& histories, Histories::Cursor cursor) {
    for (std::string text;; co_await histories.changed.wait()) {
      co_await Loop::current().nextTurn();
      for (const Histories::Line& line : histories.changesAfter(cursor, kNodesInPart))
        text.append(line.text).append("\n");
      if (!text.empty()) co_return Part{std::move(cursor), std::move(text)};
    }
  }

  Histories& histories_;
  Loop& control_;
  Histories::Cursor cursor_;
};

Task<> followServer(Histories& histories, kube::Api server) {
  const auto hear = [&](std::string_view text) -> Result<> {
    TRY_ASSIGN(const json::Value line, json::parse(text));
    histories.merge(line, Histories::From::Server);
    return {};
  };
  for (Backoff backoff(100ms, 2s);; co_await sleepFor(backoff.next())) {
    const auto response =
        co_await withTimeout(10s, "asking", server.send({.target = std::string(kHistoryPath)}));
    if (!response) continue;
    if (response->status == 200 && response->body) {
      std::ignore = co_await forEachLine(*response->body, kLongestHistoryLine, hear);
    } else if (response->status == 404) {
      co_await sleepFor(kPauseAfterRefusal);
    }
  }
}

}  // namespace

auth::Route historyRoute(Histories& histories, Loop& control) {
  const auto serve = [](Histories& all, Loop& home, auth::Call&) -> Task<Result<http::Response>> {
    co_return http::Response{.headers = {{"content-type", "application/jsonl"}},
                             .body = std::make_unique<HistoryFeed>(all, home)};
  };
  return {"GET", std::string(kHistoryPath), auth::Access::Peer,
          std::bind_front(serve, std::ref(histories), std::ref(control)), /*isTunnel=*/true};
}

// Only while a link is up, since the mesh already finds out when a server is back.
Task<> followOtherServers(Histories& histories, peers::Mesh& mesh) {
  for (std::map<HostPort, TaskSet> following;; co_await mesh.changed().wait()) {
    std::erase_if(following, [&](const auto& one) {
      const auto link = mesh.links().find(one.first);
      return link == mesh.links().end() || !link->second.isUp();
    });
    for (const auto& [address, link] : mesh.links()) {
      if (link.isUp() && !following.contains(address))
        following[address].spawn(followServer(histories, link.api()));
    }
  }
}

}  // namespace postern::fleet
