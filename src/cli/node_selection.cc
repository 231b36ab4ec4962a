#include "cli/node_selection.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <string_view>
#include <utility>

#include "async/concurrency.h"
#include "base/encoding.h"
#include "base/text.h"
#include "cli/doctor/node_diagnosis.h"
#include "cli/node_table.h"
#include "fleet/diagnosis.h"
#include "kube/selectors.h"
#include "kube/status.h"
#include "kube/yaml_keys.h"

namespace postern::cli {
namespace {

constexpr int kNodeNamesInPage = 5000;
constexpr int kMostPagesOfNames = 1000;

// A misspelt state must not read as "no node is down".
Result<std::vector<std::string>> parseStates(std::vector<std::string> states) {
  std::vector<std::string> known{"down",     "unwell",       "waiting",  "ok",
                                 "retired",  "admitted",     "open",     "unrecorded",
                                 "detached", "disconnected", "connected"};
  for (const std::string_view cause : fleet::allCauses()) known.emplace_back(cause);
  for (std::string& state : states) {
    state = lowerCase(state);
    if (std::ranges::count(known, state) > 0) continue;
    return fail(Fault::Invalid, R"("{}" is no health, cause or state; the nearest is "{}")",
                printable(state, 40), kube::nearestKey(state, known));
  }
  return states;
}

kube::Labels labelsOfRecord(const json::Value& node) {
  kube::Labels labels;
  for (const std::string& label : json::texts(node, "/labels")) {
    if (const auto parts = cut(label, "=")) labels.emplace(parts->first, parts->second);
  }
  return labels;
}

// As a table, whose rows are a fiftieth of the size of their Nodes.
Task<Result<std::set<std::string>>> listNodeNames(kube::Api& api, std::string selector) {
  std::set<std::string> names;
  std::string next;
  for (int pages = 0; pages < kMostPagesOfNames; ++pages) {
    http::Request request{
        .target =
            fmt::format("/api/v1/nodes?includeObject=None&limit={}&labelSelector={}&continue={}",
                        kNodeNamesInPage, percentEncode(selector), percentEncode(next)),
        .headers = {{"accept", "application/json;as=Table;v=v1;g=meta.k8s.io"}}};
    auto reading = kube::bodyOfSuccess(api.send(std::move(request)), kube::kLargestReply);
    CO_TRY_ASSIGN(const std::string body,
                  co_await withTimeout(30s, "the request", std::move(reading)));
    CO_TRY_ASSIGN(const json::Value page, json::parse(body));
    for (const json::Value& row : json::items(page, "/rows"))
      names.insert(json::text(row, "/cells/0"));
    next = json::text(page, "/metadata/continue");
    if (next.empty()) co_return names;
  }
  co_return fail(Fault::TooLarge, "there are more than {} pages", kMostPagesOfNames);
}

using SortKey = std::pair<std::vector<int64_t>, std::string>;

int64_t secondsOf(std::optional<WallTime> time) {
  return time.value_or(WallTime()).time_since_epoch().count();
}

SortKey sortKeyOf(const json::Value& node, std::string_view order) {
  if (order == "round-trip") return {{-json::number(node, "/roundTripMicroseconds")}, ""};
  if (order == "last-seen") {
    if (json::flag(node, "/connected")) return {{std::numeric_limits<int64_t>::max()}, ""};
    return {{secondsOf(parseTime(json::text(node, "/lastSeen")))}, ""};
  }
  if (order == "version") {
    SortKey key{{}, json::text(node, "/version")};
    for (const std::string_view part : splitList(key.second, '.')) {
      const std::string_view digits = part.substr(0, part.find_first_not_of("0123456789"));
      key.first.push_back(parseNumber<int64_t>(digits).value_or(0));
    }
    return key;
  }
  const doctor::NodeDiagnosis found("", doctor::diagnosisIn(node));
  if (order == "since") return {{-secondsOf(found.since)}, ""};
  return {{static_cast<int64_t>(found.rank())}, found.cause + found.outageId};
}

}  // namespace

std::vector<Option> NodeSelection::options() {
  return {
      {"state", "Only nodes with any such health, cause or state, as in down,flapping", "",
       Option::Kind::List},
      {"selector", "Only nodes with such labels, as in region=north", "", Option::Kind::Text, "-l"},
      {"sort-by", "name, health, since, last-seen, version or round-trip", "name"}};
}

Result<NodeSelection> NodeSelection::from(const Settings& settings) {
  NodeSelection selection;
  TRY_ASSIGN(selection.states_, settings.parsedList("state", parseStates));
  TRY_ASSIGN(selection.order_, settings.oneOf("sort-by", {"name", "health", "since", "last-seen",
                                                          "version", "round-trip"}));
  selection.selector_ = trim(settings.text("selector"));
  if (kube::isLabelSelector(selection.selector_)) return selection;
  return fail(Fault::Invalid, "--selector: \"{}\" is not a label selector, such as a=b,c!=d",
              printable(selection.selector_, 80));
}

Task<Result<>> NodeSelection::matchLabels(kube::Api& api, const json::Value& list) {
  if (!hasSelector()) co_return {};
  const json::Array& nodes = json::items(list, "/items");
  const auto hasNode = [](const json::Value& node) { return json::flag(node, "/hasNode"); };
  Result<std::set<std::string>> names;
  if (std::ranges::any_of(nodes, hasNode)) names = co_await listNodeNames(api, selector_);
  if (!names) co_return names.error().within("listing the Nodes, for their labels");
  const auto terms = kube::parseLabelSelector(selector_).value();
  for (const json::Value& node : nodes) {
    if (hasNode(node)) continue;
    const kube::Labels labels = labelsOfRecord(node);
    if (std::ranges::all_of(terms, [&](const auto& term) { return term.matches(labels); }))
      names->insert(json::text(node, "/name"));
  }
  labelled_ = *std::move(names);
  co_return {};
}

bool NodeSelection::takes(const json::Value& node) const {
  if (hasSelector() && !labelled_.contains(json::text(node, "/name"))) return false;
  if (states_.empty()) return true;
  const json::Value diagnosis = doctor::diagnosisIn(node);
  const bool isWanted = !json::items(node, "/waiting").empty();
  const std::vector<std::string> words{json::text(diagnosis, "/health"),
                                       json::text(diagnosis, "/cause"), json::text(node, "/state"),
                                       tunnelStateOf(node), isWanted ? "waiting" : ""};
  return std::ranges::find_first_of(words, states_) != words.end();
}

void NodeSelection::sort(json::Array& nodes) const {
  if (order_ == "name") return;
  std::multimap<SortKey, json::Value> sorted;
  for (json::Value& node : nodes) {
    SortKey key = sortKeyOf(node, order_);
    sorted.emplace(std::move(key), std::move(node));
  }
  nodes.clear();
  for (auto& entry : sorted) nodes.push_back(std::move(entry.second));
}

}  // namespace postern::cli
