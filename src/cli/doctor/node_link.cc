#include "cli/doctor/node_link.h"

#include "async/concurrency.h"

namespace postern::doctor {
namespace {

constexpr Duration kTimeToCrossLink = 10s;
// More than a jumbo frame.
constexpr size_t kPaddingToNode = size_t{10} * 1024;
constexpr std::string_view kBlackHoleRemedy =
    "Lower the MTU of the node's interface, or have the router clamp TCP's MSS or let ICMP pass.";

// Opening the stream shows that small packets pass, so only a stall after that is Fault::Timeout.
Task<Result<json::Value>> askAcrossLink(const AdminAccess& adminAccess, const NodeFacts& node,
                                        std::string request) {
  const auto checks = co_await withTimeout(kTimeToCrossLink, "it", adminAccess.inspect(node.name));
  if (!checks) co_return fail(checks.error().as(Fault::Unreachable));
  co_return co_await withTimeout(kTimeToCrossLink, "it", askHost(**checks, std::move(request)));
}

Finding explainLinkFailure(const Error& error, std::string_view direction) {
  if (error.fault != Fault::Timeout) return skipped("asking its agent: " + error.message);
  return broken(fmt::format("small messages cross the tunnel, and a large one from {} does not: "
                            "the link drops large packets (an MTU black hole)",
                            direction),
                std::string(kBlackHoleRemedy));
}

}  // namespace

Finding judgeBlackHole(std::string_view description) {
  return doubtful(
      fmt::format("{}. The agent uses those, but the node's other connections may stall",
                  description),
      std::string(kBlackHoleRemedy));
}

Task<Finding> checkNodeLink(const AdminAccess& adminAccess, const NodeFacts& node) {
  if (!node.has("/connected") || node.fact("/via") != "postern") {
    co_return skipped("only Postern's own tunnel can be tried");
  }
  const auto known = co_await askAcrossLink(
      adminAccess, node, R"({"checks":[{"kind":"mtu"}]})" + std::string(kPaddingToNode, ' '));
  if (!known) co_return explainLinkFailure(known.error(), "the server to the node");
  const std::string detail = json::text(*known, "/detail");
  if (json::text(*known, "/status") != "passed") co_return skipped("asking its agent: " + detail);
  if (!detail.empty()) co_return judgeBlackHole(detail);
  const auto padded =
      co_await askAcrossLink(adminAccess, node, R"({"checks":[{"kind":"mtu","padded":true}]})");
  if (!padded) co_return explainLinkFailure(padded.error(), "the node to the server");
  co_return sound("large packets cross the tunnel both ways");
}

}  // namespace postern::doctor
