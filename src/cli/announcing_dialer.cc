#include "cli/announcing_dialer.h"

#include <string_view>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "net/lines.h"
#include "routing/connect_routes.h"

namespace postern::cli {
namespace {

// So that a short connection costs no second request.
constexpr Duration kTimeBeforeAnnouncing = 1s;

Task<Result<>> logOutages(AdminClient& client, const std::string& node) {
  CO_TRY_ASSIGN(const http::Response response,
                co_await client.sendAside({.target = "/postern/v1/nodes/" + node + "/presence"}));
  if (response.status != 200 || !response.body)
    co_return fail(http::faultOf(response.status), "the server answers {}", response.status);
  bool isWaiting = false;
  const auto onLine = [&](std::string_view text) -> Result<> {
    TRY_ASSIGN(const json::Value line, json::parse(text));
    const std::string tunnel = json::text(line, "/tunnel");
    const bool wasWaiting = std::exchange(isWaiting, tunnel == "detached");
    if (isWaiting) log::warning("waiting for node {}: {}", node, json::text(line, "/reason"));
    if (wasWaiting && tunnel == "connected") log::info("node {} is back", node);
    return {};
  };
  co_return co_await forEachLine(*response.body, http::kSmallMessage, onLine);
}

// The streams do without it, as they must for a user who may only connect.
Task<> announceOutages(AdminClient& client, std::string node) {
  co_await sleepFor(kTimeBeforeAnnouncing);
  if (const Result<> followed = co_await logOutages(client, node); !followed)
    log::debug("cannot tell when node {} is away: {}", node, followed.error().message);
}

}  // namespace

Task<Result<AnnouncingDialer::Connection>> AnnouncingDialer::dial() {
  CO_TRY_ASSIGN(http::Response response,
                co_await client_.openStream({.method = "CONNECT", .target = target_.text()}));
  Connection connection{std::move(response.switched)};
  const std::string_view node = response.headers.get(routing::kResumesToHeader);
  if (!isDnsName(node)) co_return connection;
  connection.announcing = announcing_.lock();
  if (!connection.announcing || node != node_) {
    node_ = node;
    connection.announcing = std::make_shared<Task<>>(announceOutages(client_, node_));
    connection.announcing->start();
    announcing_ = connection.announcing;
  }
  co_return connection;
}

}  // namespace postern::cli
