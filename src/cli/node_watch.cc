#include "cli/node_watch.h"

#include <unistd.h>

#include <cstdint>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "async/loop.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/last_failure.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/doctor/node_diagnosis.h"
#include "cli/node_table.h"
#include "kube/postern_nodes.h"

namespace postern::cli {
namespace {

constexpr Duration kBetweenPolls = 1s;
// Besides the changes, a poll reads so many nodes in turn, since time alone can change a diagnosis.
constexpr int kNodesInPoll = 100;
constexpr int kNodesInCatchingUp = 2000;
// The server does not tell of changed labels.
constexpr Duration kLifeOfLabels = 30s;
// A new node's labels are asked for sooner, but each time costs a list of all.
constexpr Duration kLeastLifeOfLabels = 5s;

// What is worth a new row. Round trips and counts of streams are not.
std::string essenceOf(const json::Value& node) {
  const json::Value diagnosis = doctor::diagnosisIn(node);
  return joinWith({json::text(node, "/state"), tunnelStateOf(node), json::text(node, "/from"),
                   json::text(node, "/version"), json::text(diagnosis, "/health"),
                   json::text(diagnosis, "/cause"), json::serialize(json::at(node, "/waiting"))},
                  "\n");
}

class NodeWatch {
 public:
  NodeWatch(kube::Api& api, NodeSelection selection, bool asJson)
      : api_(api), selection_(std::move(selection)), asJson_(asJson) {}

  Task<Result<>> poll() {
    do {
      const std::string target = fmt::format("/postern/v1/status?limit={}&continue={}&since={}",
                                             isBehind_ ? kNodesInCatchingUp : kNodesInPoll,
                                             percentEncode(next_), percentEncode(version_));
      CO_TRY_ASSIGN(const json::Value status, co_await api_.get(target));
      take(status);
    } while (isBehind_ && !next_.empty());
    const Duration life = hasNewNodes_ ? kLeastLifeOfLabels : kLifeOfLabels;
    if (!selection_.hasSelector() || (labelsRead_ && Clock::now() - *labelsRead_ < life))
      co_return {};
    CO_TRY_ASSIGN(const json::Value list, co_await kube::listPosternNodes(api_));
    CO_TRY(co_await selection_.matchLabels(api_, list));
    labelsRead_ = Clock::now();
    hasNewNodes_ = false;
    for (const std::string& name : std::views::keys(nodes_)) touched_.insert(name);
    co_return {};
  }

  Result<> printChanges() {
    json::Array changes;
    for (const std::string& name : std::exchange(touched_, {})) addChange(changes, name);
    selection_.sort(changes);
    if (!asJson_) return printRows(changes);
    std::string lines;
    for (const json::Value& node : changes) lines += json::serialize(node) + "\n";
    return print(lines);
  }

 private:
  struct Known {
    json::Value node;
    uint64_t lap = 0;  // A lap is all the pages.
  };

  void take(const json::Value& status) {
    for (const std::string& name : json::texts(status, "/gone")) {
      nodes_.erase(name);
      touched_.insert(name);
    }
    for (const char* list : {"/changed", "/items"}) {
      for (const json::Value& node : json::items(status, list)) {
        const std::string name = json::text(node, "/name");
        if (nodes_.insert_or_assign(name, Known{node, lap_}).second) hasNewNodes_ = true;
        touched_.insert(name);
      }
    }
    const bool wasFirstPage = next_.empty();
    version_ = json::text(status, "/version");
    next_ = json::text(status, "/continue");
    const bool hasMissed = json::flag(status, "/resync");
    // Only a whole lap makes up for missed changes.
    if (hasMissed && !wasFirstPage) {
      next_.clear();
      ++lap_;
    } else if (next_.empty()) {
      return endLap();
    }
    isBehind_ = isBehind_ || hasMissed;
  }

  void endLap() {
    std::erase_if(nodes_, [this](const auto& entry) {
      if (entry.second.lap < lap_) touched_.insert(entry.first);
      return entry.second.lap < lap_;
    });
    ++lap_;
    isBehind_ = false;
  }

  // A node that leaves the selection is shown once more, so that its recovery is seen.
  void addChange(json::Array& changes, const std::string& name) {
    const auto known = nodes_.find(name);
    const auto before = shown_.extract(name);
    if (known == nodes_.end()) {
      if (before) changes.push_back(json::Object{{"name", name}, {"state", "deleted"}});
      return;
    }
    const json::Value& node = known->second.node;
    const bool isTaken = selection_.takes(node);
    const std::string essence = essenceOf(node);
    if (before ? before.mapped() != essence : isTaken) changes.push_back(node);
    if (isTaken) shown_[name] = essence;
  }

  Result<> printRows(const json::Array& changes) {
    Table rows;
    std::map<std::string, std::string> outages;
    for (const json::Value& node : changes) {
      if (json::text(node, "/state") == "deleted") {
        rows.push_back({json::text(node, "/name"), "deleted"});
        rows.back().resize(nodeColumns().size());
      } else {
        addNodeRows(rows, node);
      }
      if (const json::Value& outage = json::at(node, "/diagnosis/outage"); outage.is_object())
        outages[json::text(outage, "/id")] = json::text(outage, "/summary");
    }
    const std::string now = formatTime(wallNow());
    for (auto& row : rows) row.insert(row.begin(), now);
    if (widths_.empty()) {
      rows.insert(rows.begin(), nodeColumns());
      rows.front().insert(rows.front().begin(), "TIME");
      widths_ = {now.size()};
    }
    TRY(print(renderTable(rows, widths_)));
    for (const std::string& summary : std::views::values(outages))
      TRY(writeAll(STDERR_FILENO, fmt::format("{}   {}\n", now, printable(summary))));
    return {};
  }

  kube::Api& api_;
  NodeSelection selection_;
  bool asJson_;
  std::string version_;
  std::string next_;
  uint64_t lap_ = 0;
  bool isBehind_ = true;
  std::optional<Clock::time_point> labelsRead_;
  bool hasNewNodes_ = false;
  std::map<std::string, Known> nodes_;
  std::set<std::string> touched_;
  std::map<std::string, std::string> shown_;  // The essence of each that is selected.
  std::vector<size_t> widths_;
};

}  // namespace

Task<Result<json::Value>> watchNodes(kube::Api& api, NodeSelection selection, bool asJson) {
  NodeWatch watch(api, std::move(selection), asJson);
  CO_TRY(co_await watch.poll());
  for (LastFailure lastFailure;;) {
    CO_TRY(watch.printChanges());
    co_await sleepFor(kBetweenPolls);
    const Result<> polled = co_await watch.poll();
    if (lastFailure.isNew(polled))
      log::warning("cannot ask the server, and will go on trying: {}", lastFailure.cause());
  }
}

}  // namespace postern::cli
