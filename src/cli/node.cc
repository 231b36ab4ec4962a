#include "base/text.h"
#include "cli/report.h"

namespace postern::cli {
namespace {

std::string roundTripOf(const json::Value& node) {
  const int64_t micros = json::number(node, "/roundTripMicroseconds");
  return micros == 0 ? "" : fmt::format("{:.1f}ms", static_cast<double>(micros) / 1000);
}

std::string tunnelStateOf(const json::Value& node) {
  if (json::flag(node, "/connected")) return "connected";
  return json::text(node, "/via") == "direct" ? "" : "disconnected";
}

Table nodeListTable(const json::Value& list) {
  Table rows{
      {"NAME", "STATE", "TUNNEL", "VIA", "ADDRESSES", "FROM", "STREAMS", "ROUND-TRIP", "SERVER"}};
  for (const json::Value& node : json::items(list, "/items")) {
    rows.push_back({json::text(node, "/name"), json::text(node, "/state"), tunnelStateOf(node),
                    json::text(node, "/via"), joinWith(json::texts(node, "/addresses"), ","),
                    json::text(node, "/from"), std::to_string(json::number(node, "/streams")),
                    roundTripOf(node), json::text(node, "/server")});
  }
  for (const json::Value& agent : json::items(list, "/konnectivityAgents")) {
    rows.push_back({"agent/" + json::text(agent, "/id"),
                    json::flag(agent, "/draining") ? "draining" : "", "connected",
                    json::text(agent, "/via"), json::text(agent, "/identifiers"),
                    json::text(agent, "/from"), std::to_string(json::number(agent, "/streams")), "",
                    json::text(agent, "/server")});
  }
  return rows;
}

Table nodeTable(const json::Value& node) {
  Table rows{{"Name:", json::text(node, "/name")},
             {"State:", json::text(node, "/state")},
             {"Joined:", json::text(node, "/joined")},
             {"Addresses:", joinWith(json::texts(node, "/addresses"), ", ")},
             {"Labels:", joinWith(json::texts(node, "/labels"), ", ")},
             {"Taints:", joinWith(json::texts(node, "/taints"), ", ")},
             {"Via:", json::text(node, "/via")}};
  if (json::flag(node, "/connected")) {
    rows.push_back({"Tunnel:", fmt::format("{} from {} since {}", json::text(node, "/protocol"),
                                           json::text(node, "/from"), json::text(node, "/since"))});
    rows.push_back({"Streams:", std::to_string(json::number(node, "/streams"))});
    rows.push_back({"Round trip:", roundTripOf(node)});
  } else {
    rows.push_back({"Tunnel:", json::text(node, "/reason")});
  }
  if (const std::string holder = json::text(node, "/server"); !holder.empty())
    rows.push_back({"Server:", holder});
  for (const json::Value& key : json::items(node, "/keys")) {
    rows.push_back({"Key:", json::text(key, "/sha256") + " " + json::text(key, "/purpose")});
  }
  return rows;
}

Table newStateTable(const json::Value& node) {
  const std::string state = json::text(node, "/state");
  return {{fmt::format("node {} is {}{}", json::text(node, "/name"), state,
                       state == "open" ? " to the next machine that joins under its name" : "")}};
}

}  // namespace

std::vector<Command> nodeCommands() {
  return {
      reportCommand("node list", "List nodes and their tunnels", {}, "GET", "/postern/v1/nodes",
                    nodeListTable),
      reportCommand("node show", "Show a node's record and tunnel", {"name"}, "GET",
                    "/postern/v1/nodes/{}", nodeTable),
      reportCommand("node revoke", "End a node's keys and password, and bar its name", {"name"},
                    "POST", "/postern/v1/nodes/{}/revoke", newStateTable),
      reportCommand("node replace",
                    "End a node's keys and password, and let another machine take its name",
                    {"name"}, "POST", "/postern/v1/nodes/{}/replace", newStateTable),
  };
}

}  // namespace postern::cli
