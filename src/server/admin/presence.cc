#include "server/admin/presence.h"

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/json.h"
#include "base/text.h"

namespace postern::admin {
namespace {

// An agent that is back by then is seldom worth a line.
constexpr Duration kBetweenLooksAtPresence = 1s;

class PresenceLines final : public Source {
 public:
  PresenceLines(const routing::DialDispatcher& dispatcher, std::string node)
      : dispatcher_(dispatcher), node_(std::move(node)) {}

  Task<Result<Bytes>> read() override {
    static constexpr std::array<std::string_view, 3> kStates{"connected", "detached",
                                                             "disconnected"};
    for (;; co_await sleepFor(kBetweenLooksAtPresence)) {
      const routing::Presence now = dispatcher_.presenceOf(node_);
      if (std::exchange(told_, now.state) == now.state) continue;
      const json::Object line{{"tunnel", kStates[std::to_underlying(now.state)]},
                              {"reason", validUtf8(now.reason)}};
      co_return Bytes(json::serialize(line) + "\n");
    }
  }

 private:
  const routing::DialDispatcher& dispatcher_;
  std::string node_;
  std::optional<routing::Presence::State> told_;
};

}  // namespace

Task<Result<http::Response>> followPresence(AdminContext context, auth::Call& call) {
  const std::string& node = call.argument;
  CO_TRY(context.dispatcher.checkRecordsLoaded());
  if (!context.dispatcher.sharedDirectory().read()->table.recordOf(node))
    co_return fail(Fault::NotFound, "no node named {} has joined", printable(node, 80));
  co_return http::Response{.headers = {{"content-type", "application/jsonl"}},
                           .body = std::make_unique<PresenceLines>(context.dispatcher, node)};
}

}  // namespace postern::admin
