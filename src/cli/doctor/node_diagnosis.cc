#include "cli/doctor/node_diagnosis.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <string_view>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "fleet/diagnosis.h"

namespace postern::doctor {
namespace {

json::Value diagnoseWithoutHistory(const json::Value& node, std::string_view state,
                                   bool isConnected, std::optional<WallTime> expires) {
  return fleet::diagnose({.name = json::text(node, "/name"),
                          .state = state,
                          .via = json::text(node, "/via"),
                          .isConnected = isConnected,
                          .absence = json::text(node, "/reason"),
                          .waitingSince = parseTime(json::text(node, "/waiting/0/since")),
                          .expires = expires,
                          .object = kube::Node(),
                          .history = fleet::History(),
                          .outages = fleet::Outages()})
      .toJson();
}

using SameCause = std::vector<const NodeDiagnosis*>;

bool allShare(const SameCause& group, std::string NodeDiagnosis::* field) {
  return std::ranges::all_of(
      group, [&](const NodeDiagnosis* one) { return one->*field == group.front()->*field; });
}

std::string indented(size_t depth, std::string_view text) {
  return fmt::format("{:{}}{}\n", "", depth, printable(text));
}

std::string describeOutage(const SameCause& group, size_t mostNames) {
  const NodeDiagnosis& first = *group.front();
  std::vector<std::string> names;
  for (const NodeDiagnosis* one : group | std::views::take(mostNames)) names.push_back(one->node);
  if (group.size() > mostNames)
    names.push_back(fmt::format("and {} more", group.size() - mostNames));
  std::optional<WallTime> since = first.since;
  for (const NodeDiagnosis* one : group) since = std::min(since, one->since);
  return indented(0, fmt::format("{}: {}", first.heading(), first.outageSummary)) +
         indented(2, fmt::format("{}: {}", first.node, first.summary)) +
         indented(4, joinWith(names, ", ")) +
         (since ? indented(4, "since " + describeMoment(*since)) : "") +
         indented(2, "Next: " + first.next);
}

// What all its nodes share is said once.
std::string describeCause(const SameCause& group, size_t mostNames) {
  const NodeDiagnosis& first = *group.front();
  const bool sharesSummary = allShare(group, &NodeDiagnosis::summary);
  const bool sharesNext = allShare(group, &NodeDiagnosis::next);
  std::string text = indented(
      0, fmt::format("{}, {} node{}", first.heading(), group.size(), group.size() == 1 ? "" : "s"));
  if (sharesSummary) text += indented(2, first.summary);
  for (const NodeDiagnosis* one : group | std::views::take(mostNames)) {
    text += indented(4, one->node + (one->since ? ", since " + describeMoment(*one->since) : ""));
    if (!sharesSummary) text += indented(6, one->summary);
    if (!sharesNext) text += indented(6, "Next: " + one->next);
  }
  if (group.size() > mostNames)
    text += indented(4, fmt::format("and {} more", group.size() - mostNames));
  return sharesNext ? text + indented(2, "Next: " + first.next) : text;
}

}  // namespace

json::Value diagnosisIn(const json::Value& node) {
  if (const json::Value& sent = json::at(node, "/diagnosis"); sent.is_object()) return sent;
  const std::string state = json::text(node, "/state");
  const bool isConnected = json::flag(node, "/connected");
  // As for a node with no record, all that is known of its absence is the server's reason.
  const bool isAbsent = !isConnected && (state == "admitted" || state == "quarantined");
  return diagnoseWithoutHistory(node, isAbsent ? "unrecorded" : std::string_view(state),
                                isConnected, parseTime(json::text(node, "/certificatesEnd")));
}

json::Value diagnosisOfRecord(const json::Value& node) {
  return diagnoseWithoutHistory(node, json::text(node, "/state"), true, std::nullopt);
}

NodeDiagnosis::NodeDiagnosis(std::string name, const json::Value& diagnosis)
    : node(std::move(name)),
      health(json::text(diagnosis, "/health")),
      cause(json::text(diagnosis, "/cause")),
      summary(json::text(diagnosis, "/summary")),
      next(json::text(diagnosis, "/next")),
      since(parseTime(json::text(diagnosis, "/since"))),
      outageId(json::text(diagnosis, "/outage/id")),
      outageSummary(json::text(diagnosis, "/outage/summary")) {}

size_t NodeDiagnosis::rank() const {
  // "failed" and "warning" are what a step has found.
  static constexpr std::array<std::string_view, 6> kOrder{"down",    "unwell",  "failed",
                                                          "warning", "waiting", "ok"};
  return static_cast<size_t>(std::ranges::find(kOrder, health) - kOrder.begin());
}

std::string NodeDiagnosis::heading() const {
  return cause.empty() ? health : fmt::format("{}: {}", health, cause);
}

std::string ageOf(std::optional<WallTime> time) {
  return time ? formatDuration(std::clamp<std::chrono::seconds>(wallNow() - *time, 0s, 100 * 8760h))
              : "";
}

std::string describeMoment(WallTime time) {
  return fmt::format("{} ({} ago)", formatTime(time), ageOf(time));
}

std::string describeByCause(const std::vector<NodeDiagnosis>& nodes, size_t mostNames) {
  std::map<std::tuple<size_t, bool, std::string>, SameCause> groups;
  for (const NodeDiagnosis& one : nodes) {
    const bool isAlone = one.outageId.empty();
    groups[{one.rank(), isAlone, isAlone ? one.cause : one.outageId}].push_back(&one);
  }
  std::vector<std::string> paragraphs;
  for (const SameCause& group : std::views::values(groups)) {
    paragraphs.push_back(group.front()->outageId.empty() ? describeCause(group, mostNames)
                                                         : describeOutage(group, mostNames));
  }
  return joinWith(paragraphs, "\n");
}

}  // namespace postern::doctor
