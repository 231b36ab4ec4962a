#include "tunnel/claim_order.h"

#include <algorithm>

#include "base/json.h"

namespace postern::tunnel {
namespace {

constexpr int64_t kClaimOrderFormat = 1;
// Kubernetes takes 256 KiB of annotations.
constexpr size_t kLargestClaimOrder = size_t{200} * 1024;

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

size_t ClaimOrder::placeOf(const std::string& hostname, const std::string& node) const {
  return placeIn(hostnames, hostname, node);
}

size_t ClaimOrder::placeOf(const Ip& address, const std::string& claimant) const {
  const std::string key = address.text();
  return std::min(placeIn(nodeAddresses, key, claimant), placeIn(podAddresses, key, claimant));
}

std::string ClaimOrder::encode() const {
  json::Object all{{"format", kClaimOrderFormat}};
  size_t size = 0;
  const auto add = [&](std::string_view field, json::Value entry) {
    size += json::serialize(entry).size() + 1;
    if (size > kLargestClaimOrder) return false;
    json::Value& entries = all[field];
    (entries.is_array() ? entries.get_array() : entries.emplace_array())
        .push_back(std::move(entry));
    return true;
  };
  const auto addLines = [&](std::string_view field, const std::map<std::string, Line>& lines) {
    for (const auto& [key, line] : lines) {
      if (!add(field, json::Object{{"claim", key}, {"order", json::arrayOf(line)}})) return;
    }
  };
  const auto addNodes = [&](std::string_view field, const std::set<std::string>& nodes) {
    for (const std::string& node : nodes) {
      if (!add(field, json::Value(node))) return;
    }
  };
  addLines("hostnames", hostnames);
  addNodes("lateRanges", lateRanges);
  addLines("nodeAddresses", nodeAddresses);
  addNodes("changedHostnames", changedHostnames);
  addLines("podAddresses", podAddresses);
  return json::serialize(all);
}

Result<ClaimOrder> ClaimOrder::decode(std::string_view text) {
  const json::Value value = json::parse(text).value_or(nullptr);
  const int64_t format = json::number(value, "/format");
  if (format > kClaimOrderFormat) return fail(Fault::Conflict, "it was written by a newer Postern");
  if (format != kClaimOrderFormat) return fail(Fault::Invalid, "it is damaged");
  return ClaimOrder{claimLinesAt(value, "/hostnames"), claimLinesAt(value, "/nodeAddresses"),
                    claimLinesAt(value, "/podAddresses"), nodeNamesAt(value, "/lateRanges"),
                    nodeNamesAt(value, "/changedHostnames")};
}

}  // namespace postern::tunnel
