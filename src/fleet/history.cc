#include "fleet/history.h"

#include <algorithm>
#include <array>
#include <span>
#include <tuple>
#include <utility>

#include "base/address.h"
#include "base/text.h"
#include "kube/causes.h"

namespace postern::fleet {
namespace {

using namespace std::string_view_literals;

constexpr std::array kLossNames{"unknown"sv,     "agent-stopped"sv,  "link-silent"sv,
                                "link-closed"sv, "link-replaced"sv,  "certificate-expired"sv,
                                "dismissed"sv,   "server-stopped"sv, "server-lost"sv};
constexpr std::array<std::pair<std::string_view, Loss>, 13> kWordsOfLoss{{
    {"the agent is stopping", Loss::AgentStopped},
    {"the agent has a newer tunnel", Loss::Replaced},
    {"has connected again", Loss::Replaced},
    {"certificate has expired", Loss::Expired},
    {"certificate expired", Loss::Expired},
    {"the client CAs have changed", Loss::Dismissed},
    {"the server is shutting down", Loss::ServerStopped},
    {"silent for", Loss::Silent},
    {"stopped answering", Loss::Silent},
    {"timed out", Loss::Silent},
    {"closed by peer", Loss::Closed},
    {"reset by peer", Loss::Closed},
    {"broken pipe", Loss::Closed},
}};

// For a busy server to notice that the agent has closed it.
constexpr Duration kLongestSpare = 5s;

// Far enough for any clock, and near enough for any sum of durations.
constexpr auto kLongestSpan = std::chrono::years(200);

std::string shortTextAt(const json::Value& value, std::string_view pointer, size_t limit) {
  return printable(json::text(value, pointer).substr(0, limit), 4 * limit);
}

Connection connectionIn(const json::Value& value) {
  const auto* loss = std::ranges::find(kLossNames, json::text(value, "/loss"));
  const int64_t farthest = std::chrono::seconds(kLongestSpan).count();
  Connection one{
      .run = runIn(value),
      .began = instantAt(value, "/began"),
      .revision = static_cast<uint32_t>(json::number(value, "/revision")),
      .number = static_cast<uint32_t>(json::number(value, "/number")),
      .from = shortTextAt(value, "/from", 300),
      .version = CommonText(shortTextAt(value, "/version", 64)),
      .clockAhead = std::clamp(json::number(value, "/clockAhead"), -farthest, farthest) * 1s,
      .clockSince = instantAt(value, "/clockSince"),
      .loss = static_cast<Loss>(loss != kLossNames.end() ? loss - kLossNames.begin() : 0),
      .detail = CommonText(shortTextAt(value, "/detail", 300))};
  if (json::at(value, "/ended").is_number()) one.ended = instantAt(value, "/ended");
  return one;
}

json::Object jsonOf(const Connection& one) {
  json::Object value{{"server", one.run.server.get()}, {"started", numberOf(one.run.started)},
                     {"began", numberOf(one.began)},   {"revision", one.revision},
                     {"number", one.number},           {"from", one.from}};
  if (!one.version.get().empty()) value["version"] = one.version.get();
  if (one.clockAhead != 0s) {
    value["clockAhead"] = one.clockAhead.count();
    value["clockSince"] = numberOf(one.clockSince);
  }
  if (!one.ended) return value;
  value["ended"] = numberOf(*one.ended);
  value["loss"] = nameOf(one.loss);
  value["detail"] = one.detail.get();
  return value;
}

// True if it was news.
bool mergeInto(std::vector<Connection>& all, const Connection& one) {
  const auto identity = [](const Connection& each) { return std::tie(each.began, each.run); };
  const auto place = std::ranges::lower_bound(all, identity(one), {}, identity);
  if (place != all.end() && identity(*place) == identity(one)) {
    if (place->revision >= one.revision) return false;
    *place = one;
    return true;
  }
  const auto older = place - all.begin();
  const bool isFull = all.size() == History::kMostConnections;
  if (isFull && older == 0) return false;
  if (isFull) all.erase(all.begin());
  all.reserve(all.size() + 1);  // A fleet's histories have no room to spare.
  all.insert(all.begin() + older - (isFull ? 1 : 0), one);
  return true;
}

}  // namespace

Instant instantNow() { return std::chrono::floor<std::chrono::milliseconds>(systemNow()); }

Instant instantAt(const json::Value& value, std::string_view pointer) {
  const int64_t latest = std::chrono::milliseconds(kLongestSpan).count();
  return Instant(std::clamp<int64_t>(json::number(value, pointer), 0, latest) * 1ms);
}

Run runIn(const json::Value& value) {
  return {CommonText(shortTextAt(value, "/server", 300)), instantAt(value, "/started")};
}

std::string_view nameOf(Loss loss) { return kLossNames.at(std::to_underlying(loss)); }

Loss lossIn(std::string_view reason) {
  for (const auto& [words, loss] : kWordsOfLoss) {
    if (reason.contains(words)) return loss;
  }
  const Error error = kube::recognized({Fault::Broken, std::string(reason)});
  return error.cause == Cause::NodeDismissed ? Loss::Dismissed : Loss::Unknown;
}

std::string Connection::host() const { return HostPort::parse(from).value_or(HostPort()).host; }

History History::decode(const json::Value& value) {
  History history{.duplicateSeen = instantAt(value, "/duplicate/seen"),
                  .duplicateSince = instantAt(value, "/duplicate/since"),
                  .duplicateWarning = shortTextAt(value, "/duplicate/warning", 600)};
  for (const json::Value& one : json::items(value, "/connections"))
    mergeInto(history.connections, connectionIn(one));
  return history;
}

json::Object History::encode() const {
  json::Object value;
  json::Array& all = value["connections"].emplace_array();
  for (const Connection& one : connections) all.push_back(jsonOf(one));
  if (duplicateSeen == Instant()) return value;
  value["duplicate"] = json::Object{{"seen", numberOf(duplicateSeen)},
                                    {"since", numberOf(duplicateSince)},
                                    {"warning", duplicateWarning}};
  return value;
}

bool History::isSpare(const Connection& one) const {
  if (!one.ended || *one.ended - one.began > kLongestSpare) return false;
  return std::any_of(connections.data(), &one, [&](const Connection& earlier) {
    return !earlier.ended || *earlier.ended > *one.ended;
  });
}

const Connection& History::last() const {
  const Connection* one = &connections.back();
  while (isSpare(*one)) --one;
  for (const Connection& earlier : std::span(connections.data(), one)) {
    if (one->ended && earlier.ended > one->ended) one = &earlier;
  }
  return *one;
}

bool History::merge(const History& other) {
  bool hasChanged = other.duplicateSeen > duplicateSeen;
  if (hasChanged) {
    duplicateSeen = other.duplicateSeen;
    duplicateSince = other.duplicateSince;
    duplicateWarning = other.duplicateWarning;
  }
  for (const Connection& one : other.connections) hasChanged |= mergeInto(connections, one);
  return hasChanged;
}

}  // namespace postern::fleet
