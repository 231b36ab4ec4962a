#include "podnet/messages.h"

#include <algorithm>
#include <cstdint>

#include "base/json.h"
#include "base/text.h"
#include "kube/objects.h"

namespace postern::podnet {
namespace {

constexpr size_t kLongestCause = 1024;
constexpr size_t kLongestFingerprint = 128;

Result<Neighbour> neighbourIn(const json::Value& item) {
  Neighbour neighbour{json::text(item, "/node"), json::text(item, "/key")};
  if (!isDnsName(neighbour.node) || neighbour.key.size() > kLongestFingerprint ||
      printable(neighbour.key) != neighbour.key) {
    return fail(Fault::Invalid, "a neighbour's name or key is malformed");
  }
  return neighbour;
}

json::Object objectOf(const Neighbour& neighbour) {
  return {{"node", neighbour.node}, {"key", neighbour.key}};
}

Result<json::Value> parseMessage(std::string_view text) {
  TRY_ASSIGN(json::Value message, json::parse(text));
  if (json::items(message, "/neighbours").size() > kMostNeighbours)
    return fail(Fault::Invalid, "a message lists more than {} neighbours", kMostNeighbours);
  return message;
}

}  // namespace

Result<Assignment> Assignment::decode(std::string_view text) {
  TRY_ASSIGN(const json::Value message, parseMessage(text));
  Assignment assignment{kube::rangesAt(message, "/clusterCIDRs"),
                        kube::rangesAt(message, "/podCIDRs"),
                        printable(json::text(message, "/refusal"), kLongestCause)};
  for (const json::Value& item : json::items(message, "/neighbours")) {
    TRY_ASSIGN(Neighbour neighbour, neighbourIn(item));
    assignment.neighbours.push_back({std::move(neighbour), kube::rangesAt(item, "/podCIDRs")});
  }
  assignment.lanSecret = json::text(message, "/lanSecret");
  assignment.localRanges = kube::rangesAt(message, "/localCIDRs");
  return assignment;
}

std::string Assignment::encode() const {
  json::Array items;
  for (const Vouched& one : neighbours) {
    json::Object item = objectOf(one.neighbour);
    item["podCIDRs"] = json::arrayOf(textsOf(one.ranges));
    items.push_back(std::move(item));
  }
  return json::serialize(json::Object{{"clusterCIDRs", json::arrayOf(textsOf(clusterRanges))},
                                      {"podCIDRs", json::arrayOf(textsOf(ranges))},
                                      {"localCIDRs", json::arrayOf(textsOf(localRanges))},
                                      {"refusal", refusal},
                                      {"lanSecret", lanSecret},
                                      {"neighbours", std::move(items)}});
}

Result<NodeStatus> NodeStatus::decode(std::string_view text) {
  TRY_ASSIGN(const json::Value message, parseMessage(text));
  NodeStatus status{printable(json::text(message, "/trouble"), kLongestCause)};
  for (const json::Value& item : json::items(message, "/neighbours")) {
    TRY_ASSIGN(Neighbour neighbour, neighbourIn(item));
    status.neighbours.push_back(std::move(neighbour));
  }
  status.links = static_cast<size_t>(
      std::clamp<int64_t>(json::number(message, "/links"), 0, std::ssize(status.neighbours)));
  return status;
}

std::string NodeStatus::encode() const {
  json::Array items;
  for (const Neighbour& neighbour : neighbours) items.push_back(objectOf(neighbour));
  return json::serialize(json::Object{{"trouble", trouble.substr(0, kLongestCause)},
                                      {"links", links},
                                      {"neighbours", std::move(items)}});
}

}  // namespace postern::podnet
