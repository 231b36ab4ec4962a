#include "api_cache/channel.h"

#include <algorithm>
#include <array>

#include "net/compression.h"

namespace postern::api_cache {
namespace {

using namespace std::string_view_literals;

constexpr std::array kModeNames{"off"sv, "memory"sv, "disk"sv};

// Long enough for an event to reach all of a node's watches. Requests and answers are flushed.
constexpr Duration kTimeToGather = 10ms;
// As powers of two. The least holds a Node as JSON, and the most a burst of events.
constexpr int kHistoryWithoutCache = kShortHistory;
constexpr int kHistoryOfRequests = 16;
constexpr int kHistoryOfAnswers = 17;

}  // namespace

std::string_view nameOf(Mode mode) { return kModeNames.at(static_cast<size_t>(mode)); }

std::optional<Mode> modeNamed(std::string_view name) {
  const auto* found = std::ranges::find(kModeNames, name);
  if (found == kModeNames.end()) return std::nullopt;
  return static_cast<Mode>(found - kModeNames.begin());
}

bool mayBeCompressed(const kube::RequestInfo& info) {
  constexpr std::array kPublic{"/endpoints"sv,
                               "/events"sv,
                               "/namespaces"sv,
                               "/nodes"sv,
                               "/pods"sv,
                               "/services"sv,
                               "events.k8s.io/events"sv,
                               "coordination.k8s.io/leases"sv,
                               "discovery.k8s.io/endpointslices"sv,
                               "networking.k8s.io/networkpolicies"sv,
                               "networking.k8s.io/servicecidrs"sv,
                               "node.k8s.io/runtimeclasses"sv,
                               "storage.k8s.io/csidrivers"sv,
                               "storage.k8s.io/csinodes"sv};
  return info.isResource && (info.subresource.empty() || info.subresource == "status") &&
         std::ranges::count(kPublic, info.group + "/" + info.resource) > 0;
}

std::unique_ptr<Stream> compressedChannel(Stream& stream, End end, Mode mode, const Flush& flush) {
  const int requests = mode == Mode::Off ? 0 : kHistoryOfRequests;
  const int answers = mode == Mode::Off ? kHistoryWithoutCache : kHistoryOfAnswers;
  return batched(stream, {.pause = kTimeToGather,
                          .sentHistory = end == End::Agent ? requests : answers,
                          .receivedHistory = end == End::Agent ? answers : requests,
                          .flush = flush});
}

std::unique_ptr<Stream> privateChannel(Stream& stream, const Flush& flush) {
  return batched(stream, {.pause = kTimeToGather, .flush = flush});
}

}  // namespace postern::api_cache
