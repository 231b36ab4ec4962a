#include "cli/node_table.h"

#include <utility>

#include "base/text.h"
#include "cli/doctor/node_diagnosis.h"

namespace postern::cli {
namespace {

std::string lastSeenOf(const json::Value& node) {
  if (json::flag(node, "/connected")) return "now";
  return doctor::ageOf(parseTime(json::text(node, "/lastSeen")));
}

// Its state has enough of its key for --fingerprint.
std::vector<std::string> waitingRow(const json::Value& node, const json::Value& machine) {
  std::vector<std::string> row{json::text(node, "/name"),
                               fmt::format("{}:{:.16}", isHeld(node) ? "replacement" : "waiting",
                                           json::text(machine, "/sha256")),
                               "",
                               "",
                               "",
                               json::text(machine, "/from")};
  const doctor::NodeDiagnosis found("",
                                    doctor::diagnosisOfRecord(json::Object{{"state", "waiting"}}));
  row.resize(nodeColumns().size() - 3);
  row.insert(row.end(),
             {found.health, found.cause, doctor::ageOf(parseTime(json::text(machine, "/since")))});
  return row;
}

}  // namespace

std::string tunnelStateOf(const json::Value& node) {
  if (json::flag(node, "/connected")) return "connected";
  if (json::flag(node, "/detached")) return "detached";
  return json::text(node, "/via") == "direct" ? "" : "disconnected";
}

std::string roundTripOf(const json::Value& node) {
  const int64_t micros = json::number(node, "/roundTripMicroseconds");
  return micros == 0 ? "" : fmt::format("{:.1f}ms", static_cast<double>(micros) / 1000);
}

std::string countAt(const json::Value& node, std::string_view pointer) {
  return std::to_string(json::number(node, pointer));
}

bool isHeld(const json::Value& node) {
  const std::string state = json::text(node, "/state");
  return state != "waiting" && state != "approved";
}

std::vector<std::string> nodeColumns() {
  return {"NAME",   "STATE",   "TUNNEL", "VIA",     "ADDRESSES", "FROM",   "STREAMS", "ROUND-TRIP",
          "SERVER", "RESUMED", "LOST",   "VERSION", "LAST-SEEN", "HEALTH", "CAUSE",   "SINCE"};
}

void addNodeRows(Table& rows, const json::Value& node) {
  if (json::text(node, "/state") != "waiting") {
    const doctor::NodeDiagnosis found(json::text(node, "/name"), doctor::diagnosisIn(node));
    const std::string tunnel = tunnelStateOf(node);
    rows.push_back({found.node, json::text(node, "/state"), tunnel, json::text(node, "/via"),
                    joinWith(json::texts(node, "/addresses"), ","), json::text(node, "/from"),
                    countAt(node, tunnel == "detached" ? "/keptStreams" : "/streams"),
                    roundTripOf(node), json::text(node, "/server"),
                    countAt(node, "/resumedStreams"), countAt(node, "/lostStreams"),
                    json::text(node, "/version"), lastSeenOf(node), found.health, found.cause,
                    doctor::ageOf(found.since)});
  }
  for (const json::Value& machine : json::items(node, "/waiting"))
    rows.push_back(waitingRow(node, machine));
}

void addKonnectivityRow(Table& rows, const json::Value& agent) {
  rows.push_back(
      {"agent/" + json::text(agent, "/id"), json::flag(agent, "/draining") ? "draining" : "",
       "connected", json::text(agent, "/via"), json::text(agent, "/identifiers"),
       json::text(agent, "/from"), countAt(agent, "/streams"), "", json::text(agent, "/server")});
  rows.back().resize(nodeColumns().size());
}

}  // namespace postern::cli
