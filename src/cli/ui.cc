#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "async/concurrency.h"
#include "cli/admin_client.h"
#include "cli/doctor/node_check.h"
#include "cli/ui/run.h"

namespace postern::cli {
namespace {

Task<Result<json::Value>> examineForPage(AdminClient* client, std::string node) {
  const doctor::AdminAccess access{client->api(), std::bind_front(&AdminClient::connect, client),
                                   std::bind_front(&AdminClient::inspect, client)};
  CO_TRY_ASSIGN(const doctor::Report report,
                co_await doctor::examineNode(access, std::move(node), std::nullopt));
  co_return report.toJson();
}

Result<> runUi(const Settings& settings) {
  TRY_ASSIGN(const unsigned port, settings.number("ui-port", 0, 65535));
  Loop loop;
  TRY_ASSIGN(const auto client, AdminClient::open(settings));
  const ui::Options options{static_cast<uint16_t>(port), !settings.on("no-browser")};
  return loop.run(
      race(then<Result<>>(untilInterrupted(), {}),
           ui::serve(client->api(), std::bind_front(examineForPage, client.get()), options)));
}

}  // namespace

Command uiCommand() {
  std::vector<Option> options = AdminClient::options();
  options.push_back({"ui-port", "The page's port on 127.0.0.1, or 0 for any free one", "0"});
  options.push_back({"no-browser", "Only print the page's address", "", Option::Kind::Switch});
  return {"ui", "Open the status page", {}, options, runUi};
}

}  // namespace postern::cli
