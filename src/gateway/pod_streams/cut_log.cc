#include "gateway/pod_streams/cut_log.h"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace postern::gateway::pod_streams {
namespace {

constexpr Duration kGreatestAge = 100 * 8760h;  // Well within what the clock can count.

}  // namespace

void CutLog::add(Cut cut) {
  cuts_.push_back(std::move(cut));
  if (cuts_.size() <= kMostCuts) return;
  lastDropped_[cuts_.front().node] = cuts_.front().at;
  if (lastDropped_.size() > kMostCuts) lastDropped_ = {{"", cuts_.front().at}};
  cuts_.pop_front();
}

Result<json::Object> CutLog::encode(std::string_view node, Clock::time_point since,
                                    Clock::time_point now) const {
  for (const auto& [dropped, at] : lastDropped_) {
    if (at >= since && mayBeSameNode(dropped, node))
      return fail(Fault::TooLarge, "more than {} dials have been cut since then", kMostCuts);
  }
  json::Array items;
  for (const Cut& cut : cuts_) {
    if (cut.at < since || !mayBeSameNode(cut.node, node)) continue;
    items.push_back(json::Object{{"node", cut.node},
                                 {"firstWrite", (now - cut.firstWrite) / 1us},
                                 {"lastWrite", (now - cut.lastWrite) / 1us},
                                 {"cut", (now - cut.at) / 1us}});
  }
  return json::Object{{"items", std::move(items)}};
}

std::vector<Cut> CutLog::decode(const json::Value& answer, Clock::time_point asked,
                                Clock::time_point answered) {
  std::vector<Cut> cuts;
  for (const json::Value& item : json::items(answer, "/items")) {
    const auto timeAt = [&](std::string_view pointer) {
      return answered -
             (std::clamp<int64_t>(json::number(item, pointer), 0, kGreatestAge / 1us) * 1us);
    };
    cuts.push_back({.node = json::text(item, "/node"),
                    .firstWrite = timeAt("/firstWrite"),
                    .lastWrite = timeAt("/lastWrite"),
                    .at = timeAt("/cut"),
                    .uncertainty = answered - asked});
  }
  return cuts;
}

}  // namespace postern::gateway::pod_streams
