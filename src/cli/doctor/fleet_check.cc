#include "cli/doctor/fleet_check.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "async/concurrency.h"
#include "base/text.h"
#include "cli/doctor/node_diagnosis.h"
#include "kube/postern_nodes.h"

namespace postern::doctor {
namespace {

constexpr size_t kNodesAtOnce = 16;
constexpr size_t kMostNamesOfCause = 20;

bool isUnwell(const Report& report) {
  return report.failure() != nullptr || NodeDiagnosis(report.node, report.diagnosis).isUnwell();
}

// To walk any other's path would only wait out time-outs, and find what the server has said.
bool isWorthWalking(const NodeDiagnosis& found) {
  return found.health == "ok" || found.cause == "quarantined" || found.isVague();
}

NodeDiagnosis asDiagnosis(const std::string& node, const Report::Line& line) {
  const bool hasFailed = line.finding.status == Finding::Status::Failed;
  return {node, json::Object{{"health", hasFailed ? "failed" : "warning"},
                             {"cause", "step " + line.step},
                             {"summary", line.finding.detail},
                             {"next", line.finding.remedy}}};
}

// The diagnosis, and whatever else the steps have found.
std::vector<NodeDiagnosis> findingsIn(const Report& report) {
  NodeDiagnosis found(report.node, report.diagnosis);
  if (found.isVague() && report.failure() != nullptr) found.next = report.failure()->finding.remedy;
  std::vector<NodeDiagnosis> all{found};
  if (found.isUnwell()) return all;
  for (const Report::Line& line : report.lines) {
    if (!line.finding.remedy.empty() && line.finding.remedy != found.next)
      all.push_back(asDiagnosis(report.node, line));
  }
  return all;
}

class FleetWalk {
 public:
  FleetWalk(AdminAccess adminAccess, std::optional<uint16_t> port, FleetProgress progress)
      : access_(std::move(adminAccess)), port_(port), progress_(std::move(progress)) {}

  Task<Result<FleetReport>> run() {
    CO_TRY_ASSIGN(const json::Value list, co_await kube::listPosternNodes(access_.api));
    for (const json::Value& node : json::items(list, "/items")) {
      const std::string name = json::text(node, "/name");
      fleet_.nodes.push_back({"node " + name, {}, name, diagnosisIn(node)});
    }
    TaskSet running;
    for (size_t i = 0; i < kNodesAtOnce; ++i) running.spawn(examineRest());
    co_await running.untilEmpty();
    CO_TRY(outcome_);
    co_return std::move(fleet_);
  }

 private:
  Task<> examineRest() {
    while (outcome_ && next_ < fleet_.nodes.size()) {
      Report& report = fleet_.nodes[next_++];
      progress_(checked_, fleet_.nodes.size());
      if (isWorthWalking({report.node, report.diagnosis})) {
        if (Result<> walked = co_await walk(report); !walked) outcome_ = std::move(walked);
      }
      progress_(++checked_, fleet_.nodes.size());
    }
  }

  Task<Result<>> walk(Report& report) {
    CO_TRY_ASSIGN(Report walked, co_await examineNode(access_, report.node, port_));
    report.lines = std::move(walked.lines);
    if (report.failure() == nullptr) co_return {};
    // While a step waited, the server may have found out why.
    const auto node = co_await access_.api.get("/postern/v1/nodes/" + report.node);
    if (node) report.diagnosis = diagnosisIn(*node);
    co_return {};
  }

  AdminAccess access_;
  std::optional<uint16_t> port_;
  FleetProgress progress_;
  FleetReport fleet_;
  size_t next_ = 0;
  size_t checked_ = 0;
  Result<> outcome_;
};

}  // namespace

size_t FleetReport::countUnwell() const {
  return static_cast<size_t>(std::ranges::count_if(nodes, isUnwell));
}

json::Object FleetReport::toJson() const {
  json::Array items;
  for (const Report& report : nodes) {
    json::Object item = report.toJson();
    item["ok"] = !isUnwell(report);
    items.push_back(std::move(item));
  }
  return {{"ok", countUnwell() == 0}, {"items", std::move(items)}};
}

std::string FleetReport::toText() const {
  if (nodes.empty()) return "no node has joined\n";
  std::vector<NodeDiagnosis> shown;
  std::map<std::pair<size_t, std::string>, size_t> counts;
  for (const Report& report : nodes) {
    std::vector<NodeDiagnosis> findings = findingsIn(report);
    const NodeDiagnosis& worst = *std::ranges::min_element(findings, {}, &NodeDiagnosis::rank);
    ++counts[{worst.rank(), worst.health}];
    for (NodeDiagnosis& one : findings) {
      if (one.health != "ok" && one.health != "retired") shown.push_back(std::move(one));
    }
  }
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [health, count] : counts)
    parts.push_back(fmt::format("{} {}", count, printable(health.second)));
  return fmt::format("{}{}{} node{}: {}\n", describeByCause(shown, kMostNamesOfCause),
                     shown.empty() ? "" : "\n", nodes.size(), nodes.size() == 1 ? "" : "s",
                     joinWith(parts, ", "));
}

Task<Result<FleetReport>> examineFleet(AdminAccess adminAccess, std::optional<uint16_t> port,
                                       FleetProgress progress) {
  FleetWalk walk(std::move(adminAccess), port, std::move(progress));
  co_return co_await walk.run();
}

}  // namespace postern::doctor
