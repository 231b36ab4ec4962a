#include <unistd.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "async/concurrency.h"
#include "base/file.h"
#include "cli/doctor/node_diagnosis.h"
#include "cli/node_selection.h"
#include "cli/node_table.h"
#include "cli/node_watch.h"
#include "kube/postern_nodes.h"

namespace postern::cli {
namespace {

// The table has them all.
constexpr size_t kNamesUnderTable = 3;

Task<Result<json::Value>> listSelected(NodeSelection selection, kube::Api& api) {
  CO_TRY_ASSIGN(json::Value list, co_await kube::listPosternNodes(api));
  json::Array& nodes = list.at("items").as_array();
  if (!selection.takesAll()) {
    CO_TRY(co_await selection.matchLabels(api, list));
    const auto isLeftOut = [&](const json::Value& node) { return !selection.takes(node); };
    nodes.erase(std::remove_if(nodes.begin(), nodes.end(), isLeftOut), nodes.end());
    list.at("konnectivityAgents").as_array().clear();
  }
  selection.sort(nodes);
  co_return list;
}

Result<> printNodeList(const json::Value& list) {
  Table rows{nodeColumns()};
  std::vector<doctor::NodeDiagnosis> unwell;
  for (const json::Value& node : json::items(list, "/items")) {
    addNodeRows(rows, node);
    doctor::NodeDiagnosis found(json::text(node, "/name"), doctor::diagnosisIn(node));
    if (found.isUnwell()) unwell.push_back(std::move(found));
  }
  for (const json::Value& agent : json::items(list, "/konnectivityAgents"))
    addKonnectivityRow(rows, agent);
  TRY(print(renderTable(rows)));
  // Apart, so that a script reads only rows.
  if (unwell.empty()) return {};
  return writeAll(STDERR_FILENO, "\n" + doctor::describeByCause(unwell, kNamesUnderTable));
}

Result<> runNodeList(const Settings& settings) {
  TRY_ASSIGN(const std::string output, settings.oneOf("output", {"table", "json"}));
  TRY_ASSIGN(const NodeSelection selection, NodeSelection::from(settings));
  if (settings.on("watch")) {
    const auto watch = [&](kube::Api& api) {
      return race(then<Result<json::Value>>(untilInterrupted(), {}),
                  watchNodes(api, selection, output == "json"));
    };
    TRY(AdminClient::callOnce(settings, {.make = watch}));
    return {};
  }
  TRY_ASSIGN(const json::Value list,
             AdminClient::callOnce(settings, {.make = std::bind_front(listSelected, selection)}));
  return output == "json" ? print(json::serialize(list) + "\n") : printNodeList(list);
}

}  // namespace

Command nodeListCommand() {
  std::vector<Option> options = NodeSelection::options();
  options.push_back(
      {"watch", "Go on, and print each node that changes", "", Option::Kind::Switch, "-w"});
  std::ranges::move(AdminClient::options(), std::back_inserter(options));
  options.push_back(outputOption());
  return {"node list", "List nodes, their tunnels, and what is wrong", {}, options, runNodeList};
}

}  // namespace postern::cli
