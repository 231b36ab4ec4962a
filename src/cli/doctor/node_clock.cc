#include "cli/doctor/node_clock.h"

#include "async/concurrency.h"

namespace postern::doctor {
namespace {

constexpr Duration kTimeToTellTime = 15s;

Task<Result<WallTime>> askAgentTheTime(const AdminAccess& adminAccess, const NodeFacts& node) {
  CO_TRY_ASSIGN(const auto stream, co_await adminAccess.inspect(node.name));
  CO_TRY_ASSIGN(const json::Value answer,
                co_await askHost(*stream, R"({"checks":[{"kind":"clock"}]})"));
  const std::string detail = json::text(answer, "/detail");
  if (const auto time = parseTime(detail)) co_return *time;
  co_return fail(Fault::Invalid, "{}", detail);
}

// The kubelet dates its heartbeat by its own clock, and the API server dates the write.
std::optional<Finding> judgeLease(const json::Value& lease) {
  const auto claimed = parseTime(json::text(lease, "/spec/renewTime"));
  std::optional<WallTime> written;
  for (const json::Value& entry : json::items(lease, "/metadata/managedFields")) {
    if (json::at(entry, "/fieldsV1/f:spec/f:renewTime").is_null()) continue;
    written = std::max(written, parseTime(json::text(entry, "/time")));
  }
  if (!claimed || !written) return std::nullopt;
  return judgeClock(*claimed - *written, "by its kubelet's heartbeat of " + formatTime(*written));
}

}  // namespace

Task<Finding> checkNodeClock(const AdminAccess& adminAccess, const NodeFacts& node) {
  const WallTime serverTime = parseTime(node.fact("/time")).value_or(wallNow());
  if (parseTime(node.fact("/joined")) > serverTime + 5min) {
    co_return broken(fmt::format("the server's clock says {}, which is before the node joined",
                                 node.fact("/time")),
                     "Set the server's clock, as with `timedatectl set-ntp true`.");
  }
  std::string whyUnknown = node.has("/connected") || node.fact("/state") == "unrecorded"
                               ? "only Postern's own tunnel tells the node's time"
                               : "it has no tunnel by which to tell its time";
  if (node.has("/connected") && node.fact("/via") == "postern") {
    const auto time =
        co_await withTimeout(kTimeToTellTime, "it", askAgentTheTime(adminAccess, node));
    if (time) co_return judgeClock(*time - serverTime, "as its agent reads it");
    whyUnknown = "asking its agent: " + time.error().message;
  }
  if (!node.has("/hasNode")) co_return skipped(whyUnknown);
  const auto lease = co_await adminAccess.api.get(
      "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/" + node.name);
  co_return judgeLease(lease.value_or(nullptr))
      .value_or(skipped(whyUnknown + "; no heartbeat of its kubelet could be read"));
}

}  // namespace postern::doctor
