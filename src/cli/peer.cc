#include "cli/report.h"

namespace postern::cli {
namespace {

Table peerTable(const json::Value& list) {
  Table rows{{"ADDRESS", "STATE", "GENERATION", "TUNNELS", "REASON"}};
  for (const json::Value& peer : json::items(list, "/items")) {
    rows.push_back({json::text(peer, "/address"), json::text(peer, "/state"),
                    std::to_string(json::number(peer, "/generation")),
                    std::to_string(json::number(peer, "/tunnels")), json::text(peer, "/reason")});
  }
  return rows;
}

}  // namespace

std::vector<Command> peerCommands() {
  return {
      reportCommand("peer list", "List the cluster's servers", {}, "GET", "/postern/v1/peers",
                    peerTable),
      reportCommand("peer remove", "Forget a server that is gone for good", {"address"}, "DELETE",
                    "/postern/v1/peers/{}",
                    [](const json::Value& peer) {
                      return Table{{"server " + json::text(peer, "/address") + " is removed"}};
                    }),
  };
}

}  // namespace postern::cli
