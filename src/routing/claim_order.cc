#include "routing/claim_order.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/json.h"

namespace postern::routing {
namespace {

constexpr int64_t kClaimOrderFormat = 1;
// Kubernetes takes 256 KiB of annotations.
constexpr size_t kRoomForClaimLines = size_t{200} * 1024;
constexpr size_t kRoomForClaimNodes = size_t{40} * 1024;

json::Value claimEntry(const std::string& claim, const ClaimOrder::Line& line) {
  return json::Object{{"claim", claim}, {"order", json::arrayOf(line)}};
}

bool takeRoomFor(const json::Value& entry, size_t& room) {
  const size_t size = json::serialize(entry).size() + 1;
  if (size > room) return false;
  room -= size;
  return true;
}

std::set<std::string> nodesOverShare(const std::vector<ClaimOrder::Dispute>& disputes) {
  std::map<std::string_view, size_t> laterClaims;
  std::set<std::string> nodes;
  for (const ClaimOrder::Dispute& dispute : disputes) {
    for (const auto& later : dispute.claimants | std::views::drop(1)) {
      if (++laterClaims[later.node] == ClaimOrder::kLaterClaimsPerNode + 1)
        nodes.emplace(later.node);
    }
  }
  return nodes;
}

// Empty if the right claimant comes first without it.
ClaimOrder::Line lineToStore(const ClaimOrder::Dispute& dispute,
                             const std::set<std::string>& overShare) {
  const auto isOver = [&](const auto& one) { return overShare.contains(std::string(one.node)); };
  ClaimOrder::Line line{std::string(dispute.claimants.front().name)};
  for (const auto& later : dispute.claimants | std::views::drop(1)) {
    if (line.size() == ClaimOrder::kLongestLine) break;
    if (!isOver(later)) line.emplace_back(later.name);
  }
  if (line.size() == 1 && !isOver(dispute.claimants.front())) line.clear();
  return line;
}

size_t placeIn(const std::map<std::string, ClaimOrder::Line>& lines, const std::string& key,
               const std::string& claimant) {
  const auto line = lines.find(key);
  if (line == lines.end()) return ClaimOrder::kLongestLine;
  const auto place = std::ranges::find(line->second, claimant);
  if (place == line->second.end()) return ClaimOrder::kLongestLine;
  return static_cast<size_t>(place - line->second.begin());
}

std::map<std::string, ClaimOrder::Line> claimLinesAt(const json::Value& value,
                                                     std::string_view pointer) {
  std::map<std::string, ClaimOrder::Line> lines;
  for (const json::Value& entry : json::items(value, pointer)) {
    lines[json::text(entry, "/claim")] = json::texts(entry, "/order");
  }
  return lines;
}

std::set<std::string> nodeNamesAt(const json::Value& value, std::string_view pointer) {
  const std::vector<std::string> names = json::texts(value, pointer);
  return {names.begin(), names.end()};
}

}  // namespace

ClaimOrder ClaimOrder::of(const std::vector<Dispute>& disputes) {
  ClaimOrder order{.overShare = nodesOverShare(disputes)};
  std::vector<std::pair<const Dispute*, Line>> wanted;
  for (const Dispute& dispute : disputes) {
    if (Line line = lineToStore(dispute, order.overShare); !line.empty())
      wanted.emplace_back(&dispute, std::move(line));
  }
  std::ranges::sort(wanted, {},
                    [](const auto& one) { return std::pair(one.first->over, one.first); });

  // The nodes that were first take turns, so the one with the most disputes loses its own.
  std::map<std::string_view, size_t> turns;
  std::set<std::pair<size_t, size_t>> queue;
  for (size_t i = 0; i < wanted.size(); ++i)
    queue.emplace(turns[wanted[i].first->claimants.front().node]++, i);

  size_t room = kRoomForClaimLines;
  for (const auto& [turn, index] : queue) {
    auto& [dispute, line] = wanted[index];
    if (!takeRoomFor(claimEntry(dispute->claim, line), room)) break;
    auto& lines = dispute->over == Dispute::Over::Hostname      ? order.hostnames
                  : dispute->over == Dispute::Over::NodeAddress ? order.nodeAddresses
                                                                : order.podAddresses;
    lines[dispute->claim] = std::move(line);
  }
  return order;
}

size_t ClaimOrder::placeOf(const std::string& hostname, const std::string& node) const {
  return placeIn(hostnames, hostname, node);
}

size_t ClaimOrder::placeOf(const Ip& address, const std::string& claimant) const {
  const std::string key = address.text();
  return std::min(placeIn(nodeAddresses, key, claimant), placeIn(podAddresses, key, claimant));
}

std::string ClaimOrder::encode() const {
  json::Object all{{"format", kClaimOrderFormat}};
  size_t room = kRoomForClaimLines;
  const auto add = [&](std::string_view field, json::Value entry) {
    if (!takeRoomFor(entry, room)) return false;
    json::Value& entries = all[field];
    (entries.is_array() ? entries.get_array() : entries.emplace_array())
        .push_back(std::move(entry));
    return true;
  };
  const auto addLines = [&](std::string_view field, const std::map<std::string, Line>& lines) {
    for (const auto& [key, line] : lines) {
      if (!add(field, claimEntry(key, line))) return;
    }
  };
  const auto addNodes = [&](std::string_view field, const std::set<std::string>& nodes) {
    for (const std::string& node : nodes) {
      if (!add(field, json::Value(node))) return;
    }
  };
  addLines("hostnames", hostnames);
  addLines("nodeAddresses", nodeAddresses);
  addLines("podAddresses", podAddresses);
  room += kRoomForClaimNodes;
  addNodes("overShare", overShare);
  addNodes("lateRanges", lateRanges);
  addNodes("changedHostnames", changedHostnames);
  return json::serialize(all);
}

Result<ClaimOrder> ClaimOrder::decode(std::string_view text) {
  const json::Value value = json::parse(text).value_or(nullptr);
  const int64_t format = json::number(value, "/format");
  if (format > kClaimOrderFormat) return fail(Fault::Conflict, "it was written by a newer Postern");
  if (format != kClaimOrderFormat) return fail(Fault::Invalid, "it is damaged");
  return ClaimOrder{claimLinesAt(value, "/hostnames"),       claimLinesAt(value, "/nodeAddresses"),
                    claimLinesAt(value, "/podAddresses"),    nodeNamesAt(value, "/lateRanges"),
                    nodeNamesAt(value, "/changedHostnames"), nodeNamesAt(value, "/overShare")};
}

}  // namespace postern::routing
