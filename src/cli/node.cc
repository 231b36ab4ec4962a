#include "base/encoding.h"
#include "base/text.h"
#include "cli/doctor/node_diagnosis.h"
#include "cli/node_table.h"
#include "cli/report.h"
#include "cli/waiting_machine.h"

namespace postern::cli {
namespace {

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

void addDiagnosisRows(Table& rows, const json::Value& node) {
  const doctor::NodeDiagnosis found("", doctor::diagnosisIn(node));
  rows.push_back({"Health:", found.heading()});
  rows.push_back({"Diagnosis:", found.summary});
  if (!found.outageSummary.empty()) rows.push_back({"Outage:", found.outageSummary});
  if (found.since) rows.push_back({"Since:", doctor::describeMoment(*found.since)});
  if (!found.next.empty()) rows.push_back({"Next:", found.next});
  const auto seen = parseTime(json::text(node, "/lastSeen"));
  if (seen && !json::flag(node, "/connected"))
    rows.push_back({"Last seen:", doctor::describeMoment(*seen)});
  if (json::at(node, "/reconnections").is_null()) return;
  rows.push_back({"Version:", json::text(node, "/version")});
  rows.push_back({"Reconnections:", countAt(node, "/reconnections")});
}

Table nodeTable(const json::Value& node) {
  Table rows{{"Name:", json::text(node, "/name")}, {"State:", json::text(node, "/state")}};
  addDiagnosisRows(rows, node);
  rows.insert(rows.end(), {{"Joined:", json::text(node, "/joined")},
                           {"Addresses:", joinWith(json::texts(node, "/addresses"), ", ")},
                           {"Labels:", joinWith(json::texts(node, "/labels"), ", ")},
                           {"Taints:", joinWith(json::texts(node, "/taints"), ", ")},
                           {"Via:", json::text(node, "/via")}});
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

std::string describeShownNode(const json::Value& node) {
  Table history{{"CONNECTED", "LOST", "CAUSE", "FROM", "SERVER", "VERSION", "DETAIL"}};
  for (const json::Value& one : json::items(node, "/history")) {
    history.emplace_back();
    for (const char* field :
         {"/began", "/ended", "/cause", "/from", "/server", "/version", "/detail"})
      history.back().push_back(json::text(one, field));
  }
  return renderTable(nodeTable(node)) +
         (history.size() > 1 ? "\nHistory, newest first:\n" + renderTable(history) : "");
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

Result<AdminCall> showingCall(const Settings& settings) {
  return AdminCall{"GET", "/postern/v1/nodes/" + percentEncode(lowerCase(settings.text("name")))};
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
      nodeListCommand(),
      textReportCommand(
          {"node show", "Show a node's diagnosis, record, tunnel and history", {"name"}},
          showingCall, describeShownNode),
      nodeApproveCommand(),
      reportCommand(reject, rejectionCall, rejectionTable),
      reportCommand("node revoke", "End a node's keys and password, and bar its name", {"name"},
                    "POST", "/postern/v1/nodes/{}/revoke", revocationTable),
      reportCommand(replace, replacementCall, replacementTable),
      nodeDeleteCommand(),
  };
}

}  // namespace postern::cli
