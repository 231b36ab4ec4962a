#include "base/encoding.h"
#include "base/text.h"
#include "cli/report.h"
#include "cli/waiting_machine.h"
#include "kube/postern_nodes.h"

namespace postern::cli {
namespace {

std::string roundTripOf(const json::Value& node) {
  const int64_t micros = json::number(node, "/roundTripMicroseconds");
  return micros == 0 ? "" : fmt::format("{:.1f}ms", static_cast<double>(micros) / 1000);
}

std::string tunnelStateOf(const json::Value& node) {
  if (json::flag(node, "/connected")) return "connected";
  if (json::flag(node, "/detached")) return "detached";
  return json::text(node, "/via") == "direct" ? "" : "disconnected";
}

std::string countAt(const json::Value& node, std::string_view pointer) {
  return std::to_string(json::number(node, pointer));
}

// Whether those that wait for the name would take it from another machine.
bool isHeld(const json::Value& node) {
  const std::string state = json::text(node, "/state");
  return state != "waiting" && state != "approved";
}

// A row for each machine that waits, whose state has enough of its key for --fingerprint.
void addWaitingRows(Table& rows, const json::Value& node) {
  for (const json::Value& machine : json::items(node, "/waiting")) {
    rows.push_back({json::text(node, "/name"),
                    fmt::format("{}:{:.16}", isHeld(node) ? "replacement" : "waiting",
                                json::text(machine, "/sha256")),
                    "", "", "", json::text(machine, "/from"), "", "", "", "", ""});
  }
}

Table nodeListTable(const json::Value& list) {
  Table rows{{"NAME", "STATE", "TUNNEL", "VIA", "ADDRESSES", "FROM", "STREAMS", "ROUND-TRIP",
              "SERVER", "RESUMED", "LOST"}};
  for (const json::Value& node : json::items(list, "/items")) {
    if (json::text(node, "/state") != "waiting") {
      const bool isDetached = tunnelStateOf(node) == "detached";
      rows.push_back({json::text(node, "/name"), json::text(node, "/state"), tunnelStateOf(node),
                      json::text(node, "/via"), joinWith(json::texts(node, "/addresses"), ","),
                      json::text(node, "/from"),
                      countAt(node, isDetached ? "/keptStreams" : "/streams"), roundTripOf(node),
                      json::text(node, "/server"), countAt(node, "/resumedStreams"),
                      countAt(node, "/lostStreams")});
    }
    addWaitingRows(rows, node);
  }
  for (const json::Value& agent : json::items(list, "/konnectivityAgents")) {
    rows.push_back({"agent/" + json::text(agent, "/id"),
                    json::flag(agent, "/draining") ? "draining" : "", "connected",
                    json::text(agent, "/via"), json::text(agent, "/identifiers"),
                    json::text(agent, "/from"), countAt(agent, "/streams"), "",
                    json::text(agent, "/server"), "", ""});
  }
  return rows;
}

// Which token is held, and what ends that.
std::string describeHold(const json::Value& hold) {
  const std::string kind = json::text(hold, "/kind");
  const std::string id = json::text(hold, "/id");
  if (kind == "agent") {
    return "the agent token or a temporary token, until `postern token rotate --agent`";
  }
  if (kind == "server") return "the server token, until `postern token rotate`";
  if (kind == "temporary") {
    return fmt::format("the temporary token that ends at {}, or by `postern token rotate --agent`",
                       json::text(hold, "/expires"));
  }
  if (kind == "bootstrap") {
    return fmt::format("the bootstrap token {0}, until `postern token delete {0}`", id);
  }
  return "the credentials of the user " + id;
}

void addPodNetworkRows(Table& rows, const json::Value& node) {
  if (const auto ranges = json::texts(node, "/podRanges"); !ranges.empty())
    rows.push_back({"Pod range:", joinWith(ranges, ", ")});
  const std::string state = json::text(node, "/podNetwork/state");
  const std::string reason = json::text(node, "/podNetwork/reason");
  if (!state.empty() && state != "off")
    rows.push_back({"Pod network:", reason.empty() ? state : state + ": " + reason});
}

void addTrafficRows(Table& rows, const json::Value& node) {
  const json::Value& traffic = json::at(node, "/traffic");
  const auto megabytes = [&](std::string_view pointer) {
    return fmt::format("{:.2f} MB", static_cast<double>(json::number(traffic, pointer)) / 1e6);
  };
  if (!traffic.is_null()) {
    rows.push_back({"Traffic:", fmt::format("streams {}, pod network {}, API {}, overhead {}",
                                            megabytes("/streams"), megabytes("/podNetwork"),
                                            megabytes("/api"), megabytes("/overhead"))});
  }
  if (json::at(traffic, "/month").is_number()) rows.push_back({"A month:", megabytes("/month")});
  const json::Value& cache = json::at(node, "/apiCache");
  if (cache.is_null()) return;
  const Duration age = json::number(cache, "/ageSeconds") * 1s;
  rows.push_back({"API cache:",
                  fmt::format("{}, {}{}", json::text(cache, "/mode"), json::text(cache, "/state"),
                              age > 0s ? " for " + formatDuration(age) : "")});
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
    rows.push_back({"Streams:", countAt(node, "/streams")});
    rows.push_back({"Round trip:", roundTripOf(node)});
  } else {
    rows.push_back({"Tunnel:", json::text(node, "/reason")});
  }
  if (json::flag(node, "/detached")) {
    rows.push_back({"Detached since:", json::text(node, "/detachedSince")});
    rows.push_back({"Streams kept:", countAt(node, "/keptStreams")});
  }
  rows.push_back({"Streams resumed:", countAt(node, "/resumedStreams")});
  rows.push_back({"Streams lost:", countAt(node, "/lostStreams")});
  if (const std::string holder = json::text(node, "/server"); !holder.empty())
    rows.push_back({"Server:", holder});
  addPodNetworkRows(rows, node);
  addTrafficRows(rows, node);
  for (const json::Value& key : json::items(node, "/keys")) {
    rows.push_back({"Key:", json::text(key, "/sha256") + " " + json::text(key, "/purpose")});
  }
  if (const std::string key = json::text(node, "/reservedKey"); !key.empty())
    rows.push_back({"Approved key:", key});
  for (const json::Value& hold : json::items(node, "/heldTokens"))
    rows.push_back({"Holds:", describeHold(hold)});
  for (const json::Value& machine : json::items(node, "/waiting")) {
    rows.push_back({isHeld(node) ? "Pending replacement:" : "Waiting:",
                    fmt::format("{} from {} since {}", json::text(machine, "/sha256"),
                                json::text(machine, "/from"), json::text(machine, "/since"))});
  }
  return rows;
}

Table revocationTable(const json::Value& node) {
  Table rows{{fmt::format("node {} is revoked", json::text(node, "/name"))}};
  const json::Array& holds = json::items(node, "/heldTokens");
  if (holds.empty()) return rows;
  rows.push_back({"Its machine may have a token. So a new name waits for approval if it shows:"});
  bool holdsAgentToken = false;
  for (const json::Value& hold : holds) {
    rows.push_back({"  " + describeHold(hold)});
    holdsAgentToken = holdsAgentToken || json::text(hold, "/kind") == "agent";
  }
  if (holdsAgentToken) {
    rows.push_back(
        {"Until then, old k3s agents' certificates for kube-proxy and the controller, "
         "which name no node, are refused."});
  }
  return rows;
}

Table replacementTable(const json::Value& node) {
  const std::string name = json::text(node, "/name");
  if (const std::string key = json::text(node, "/reservedKey"); !key.empty()) {
    return {{fmt::format("node {} is open only to the machine with the key {}", name, key)}};
  }
  if (json::flag(node, "/needsApproval")) {
    return {
        {fmt::format("node {0} is open to the next machine that you approve: start its agent, "
                     "and run `postern node approve {0}`",
                     name)}};
  }
  return {{fmt::format("node {} is open to the next machine that joins under its name", name)}};
}

Table rejectionTable(const json::Value& node) {
  return {{fmt::format("the machine with the key {} may not be node {}",
                       json::text(node, "/rejectedKey"), json::text(node, "/name"))}};
}

AdminCall callWithKey(const Settings& settings, std::string_view action, json::Object request) {
  if (settings.given("fingerprint"))
    request["fingerprint"] = validUtf8(settings.text("fingerprint"));
  const std::string name = percentEncode(lowerCase(settings.text("name")));
  return {"POST", fmt::format("/postern/v1/nodes/{}/{}", name, action), std::move(request)};
}

Result<AdminCall> replacementCall(const Settings& settings) {
  if (settings.on("any")) return callWithKey(settings, "replace", {{"any", true}});
  const std::string name = lowerCase(settings.text("name"));
  TRY_ASSIGN(json::Object request,
             confirmWaitingMachine(
                 settings, name, "Give it the name, and end the keys of any machine that has it?"));
  return callWithKey(settings, "replace", std::move(request));
}

Result<AdminCall> listingCall(const Settings& /*settings*/) {
  return AdminCall{.make = kube::listPosternNodes};
}

Result<AdminCall> rejectionCall(const Settings& settings) {
  return callWithKey(settings, "reject", {});
}

}  // namespace

std::vector<Command> nodeCommands() {
  const Command replace{
      "node replace",
      "End a node's keys and password, and let another machine take its name",
      {"name"},
      {{"fingerprint", "The key of the only machine that may take it"},
       {"any", "Give it to whichever machine asks first", "", Option::Kind::Switch}}};
  const Command reject{"node reject",
                       "Turn one waiting machine away, and leave its name as it is",
                       {"name"},
                       {{"fingerprint", "The key of the waiting machine that is meant"}}};
  return {
      reportCommand({"node list", "List nodes and their tunnels"}, listingCall, nodeListTable),
      reportCommand("node show", "Show a node's record and tunnel", {"name"}, "GET",
                    "/postern/v1/nodes/{}", nodeTable),
      nodeApproveCommand(),
      reportCommand(reject, rejectionCall, rejectionTable),
      reportCommand("node revoke", "End a node's keys and password, and bar its name", {"name"},
                    "POST", "/postern/v1/nodes/{}/revoke", revocationTable),
      reportCommand(replace, replacementCall, replacementTable),
  };
}

}  // namespace postern::cli
