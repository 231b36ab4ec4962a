#include "fleet/diagnosis.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "base/text.h"
#include "routing/tunnel_registry.h"
#include "tunnel/clock_skew.h"

namespace postern::fleet {
namespace {

using namespace std::string_view_literals;
using enum Health;

// A node flaps once it has lost its link so often, each time so soon after the last.
constexpr size_t kLossesOfFlapping = 3;
constexpr Duration kBetweenFlaps = 10min;
// If it then stays away for this long, it is simply down.
constexpr Duration kLongestFlap = 2min;
// For a kubelet to report again after its node's outage.
constexpr Duration kTimeForKubelet = 1min;

constexpr std::string_view kCheckAgent =
    "On the node, see that its agent runs, and run the agent's command with --check.";

struct Wording {
  std::string_view summary;
  std::string_view next;
};

// By Loss.
constexpr std::array<Wording, 9> kWordingOfLoss{{
    {"Its tunnel ended, and Postern cannot tell why.", kCheckAgent},
    {"Its agent was stopped, or the machine was shut down in order.",
     "Start the machine, or on it run `systemctl start postern-agent`."},
    {"Its link went silent. Postern cannot tell whether the link is down or the machine is off.",
     "Check the site's power and its internet connection."},
    {"Its connection was closed without notice: its agent was killed or crashed, or a router on "
     "the way reset it.",
     "On the node, read `journalctl -u postern-agent`."},
    {"Its agent gave the tunnel up for another, as it does when its link stalls or its address "
     "changes.",
     "Check the site's internet connection."},
    {"Its certificate has expired.",
     "Renew it: Postern's agent does so by its password when it runs, and a k3s agent when it "
     "restarts. Then run the agent's command with --check."},
    {"The server no longer accepts its key.", kCheckAgent},
    {"Its server was stopped.",
     "See `postern peer list`, and that the node can reach a server that runs."},
    {"Its server was lost.",
     "Start that server, or see that the node can reach another; `postern peer list` shows them."},
}};

const Wording& wordingOf(Loss loss) { return kWordingOfLoss.at(std::to_underlying(loss)); }

WallTime toWallTime(Instant time) { return std::chrono::floor<std::chrono::seconds>(time); }

std::optional<WallTime> ifKnown(WallTime time) {
  return time != WallTime() ? std::optional(time) : std::nullopt;
}

std::optional<Diagnosis> ofMembership(const Facts& node) {
  if (node.state == "revoked") {
    return Diagnosis{Retired, "revoked", "An administrator has revoked it.",
                     fmt::format("To free the name, run `postern node replace {}`.", node.name),
                     lastSeen(node.history, false)};
  }
  if (node.state == "open") {
    return Diagnosis{Retired, "name-free", "The name is free, and no machine has claimed it.",
                     "Join the new machine with a token and an empty data directory."};
  }
  if (node.state == "waiting") {
    return Diagnosis{Waiting, "awaits-approval", "A machine waits to be approved.",
                     fmt::format("If your machine has logged its key, run `postern node approve {} "
                                 "--fingerprint KEY`.",
                                 node.name),
                     node.waitingSince};
  }
  if (node.state != "approved") return std::nullopt;
  return Diagnosis{Waiting, "approved",
                   "It is approved, and its machine has not come back to join.",
                   std::string(kCheckAgent)};
}

std::optional<Diagnosis> ofFlapping(const Facts& node) {
  const Connection* newest = nullptr;
  Instant first = instantNow();
  size_t losses = 0;
  for (const Connection& one : node.history.connections | std::views::reverse) {
    if (!one.ended || node.history.isSpare(one) ||
        (one.loss != Loss::Silent && one.loss != Loss::Closed && one.loss != Loss::Replaced)) {
      continue;
    }
    if (first - *one.ended > kBetweenFlaps) break;
    first = *one.ended;
    if (losses++ == 0) newest = &one;
  }
  if (losses < kLossesOfFlapping) return std::nullopt;
  const bool isBrieflyAway =
      newest == &node.history.last() && instantNow() - newest->ended.value() < kLongestFlap;
  if (!node.isConnected && !isBrieflyAway) return std::nullopt;
  return Diagnosis{node.isConnected ? Unwell : Down, "flapping",
                   "It keeps losing its tunnel, and coming back.",
                   "Check the site's router and internet connection, and on the node "
                   "`journalctl -u postern-agent`. Its history has each cause.",
                   toWallTime(first)};
}

Diagnosis ofExpiry(Health health, WallTime expired) {
  const Wording& words = wordingOf(Loss::Expired);
  return {health, nameOf(Loss::Expired), std::string(words.summary), std::string(words.next),
          expired};
}

Diagnosis ofAbsence(const Facts& node) {
  const bool hasExpired = node.expires && *node.expires < wallNow();
  const auto& all = node.history.connections;
  if (all.empty() && hasExpired) return ofExpiry(Down, *node.expires);
  if (node.via == "ssh" || node.state == "unrecorded") {
    return {Down,
            "unreachable",
            fmt::format("It cannot be reached: {}.", node.absence),
            fmt::format("Run `postern doctor {}`.", node.name),
            lastSeen(node.history, false),
            std::nullopt,
            "It cannot be reached."};
  }
  if (all.empty()) {
    return {Down, "never-seen",
            "No server remembers a tunnel of its, so Postern cannot tell why it has none.",
            std::string(kCheckAgent)};
  }
  const Connection& last = node.history.last();
  // A node that had gone before then only had no chance to renew.
  if (hasExpired && (last.loss == Loss::Expired || last.ended >= *node.expires))
    return ofExpiry(Down, *node.expires);
  const Wording& words = wordingOf(last.loss);
  Diagnosis found{Down,
                  nameOf(last.loss),
                  std::string(words.summary),
                  std::string(words.next),
                  lastSeen(node.history, false),
                  node.outages.of(last),
                  words.summary};
  if (last.loss == Loss::ServerStopped || last.loss == Loss::ServerLost)
    found.summary += " It has not connected to any since, and Postern cannot tell why.";
  if (last.loss == Loss::Unknown && !last.detail.get().empty())
    found.summary += fmt::format(" The server saw: {}.", last.detail.get());
  if (hasExpired) found.summary += " Its certificate has expired since.";
  return found;
}

std::optional<Diagnosis> ofClock(const Facts& node) {
  const auto isWrong = [](const Connection& one) {
    return std::chrono::abs(one.clockAhead) >= tunnel::kHarmfulSkew;
  };
  // A spare is closed before its clock is compared.
  const auto isUsed = [&](const Connection& one) { return !node.history.isSpare(one); };
  auto wrong = node.history.connections | std::views::reverse | std::views::filter(isUsed) |
               std::views::take_while(isWrong);
  if (wrong.begin() == wrong.end()) return std::nullopt;
  return Diagnosis{
      Unwell,
      "wrong-clock",
      fmt::format("Its clock is {} the server's.", tunnel::describeSkew(wrong.front().clockAhead)),
      "Set whichever clock is wrong, as with `timedatectl set-ntp true`.",
      toWallTime(std::ranges::min(wrong | std::views::transform(&Connection::clockSince))),
      std::nullopt,
      "Its clock differs from the server's."};
}

std::optional<Diagnosis> ofDuplicate(const Facts& node) {
  const History& history = node.history;
  if (instantNow() - history.duplicateSeen >= routing::kLifeOfDuplicateWarning) return std::nullopt;
  return Diagnosis{Unwell,
                   "duplicate-agent",
                   fmt::format("Two machines use its key: {}.", history.duplicateWarning),
                   fmt::format("If a machine was cloned, join the copy under its own name, with an "
                               "empty data directory. If the key was stolen, run `postern node "
                               "revoke {}`.",
                               node.name),
                   toWallTime(history.duplicateSince),
                   std::nullopt,
                   "Two machines use its key."};
}

// Whether the node had no tunnel at that time, and has only just got one again.
bool isJustBackFrom(const History& history, WallTime time) {
  const auto& all = history.connections;
  const auto wasOpen = [&](const Connection& one) {
    return one.began <= time && (!one.ended || time < *one.ended);
  };
  return !all.empty() && time >= all.front().began && std::ranges::none_of(all, wasOpen) &&
         instantNow() - history.last().began < kTimeForKubelet;
}

std::optional<Diagnosis> ofKubelet(const Facts& node) {
  const kube::Node& object = node.object;
  if (object.isReady || object.readySince == WallTime()) return std::nullopt;
  if (object.isKubeletSilent && isJustBackFrom(node.history, object.readySince))
    return std::nullopt;
  if (!object.isKubeletSilent) {
    return Diagnosis{
        Unwell,
        "kubelet-not-ready",
        fmt::format("Its kubelet says that it is not ready: {}", readable(object.whyNotReady, 300)),
        "On the node, read `journalctl -u kubelet`.",
        object.readySince,
        std::nullopt,
        "Its kubelet says that it is not ready."};
  }
  return Diagnosis{Unwell, "kubelet-silent",
                   node.isConnected ? "Its tunnel is up, but its kubelet has stopped reporting."
                                    : "Its kubelet has stopped reporting. It has no agent, so "
                                      "Postern cannot tell why.",
                   "On the node, see `systemctl status kubelet`.", object.readySince};
}

json::Object describe(const Outage& outage) {
  const bool isAddress = outage.kind == Outage::Kind::Address;
  return {{"id", outage.id()},
          {"kind", isAddress ? "address" : "server"},
          {"place", outage.place},
          {"nodes", outage.nodes},
          {"summary", fmt::format("{} nodes {} {} were lost together.", outage.nodes,
                                  isAddress ? "behind" : "of the server", outage.place)}};
}

}  // namespace

std::string_view nameOf(Health health) {
  constexpr std::array kNames{"down"sv, "unwell"sv, "waiting"sv, "ok"sv, "retired"sv};
  return kNames.at(std::to_underlying(health));
}

// A cause comes before what it may bring about.
Diagnosis diagnose(const Facts& node) {
  if (auto found = ofMembership(node)) return *std::move(found);
  if (!node.isConnected && node.via != "direct") return ofFlapping(node).value_or(ofAbsence(node));
  for (const auto examine : {ofDuplicate, ofClock, ofFlapping}) {
    if (auto found = node.isConnected ? examine(node) : std::nullopt) return *std::move(found);
  }
  if (node.expires && *node.expires < wallNow()) return ofExpiry(Unwell, *node.expires);
  if (auto found = ofKubelet(node)) return *std::move(found);
  if (node.state == "quarantined") {
    return {Waiting, "quarantined",
            "It is in quarantine, so ordinary pods are not scheduled on it.",
            fmt::format("Run `postern node approve {}`.", node.name)};
  }
  const auto& all = node.history.connections;
  if (!node.isConnected) return {.summary = "It is reached directly, with no tunnel."};
  return {.summary = "It is connected.",
          .since = all.empty() ? std::nullopt : ifKnown(toWallTime(node.history.last().began))};
}

std::vector<std::string_view> allCauses() {
  std::vector<std::string_view> all{"revoked",           "name-free",      "awaits-approval",
                                    "approved",          "flapping",       "unreachable",
                                    "never-seen",        "wrong-clock",    "duplicate-agent",
                                    "kubelet-not-ready", "kubelet-silent", "quarantined"};
  for (size_t i = 0; i < kWordingOfLoss.size(); ++i) all.push_back(nameOf(static_cast<Loss>(i)));
  return all;
}

json::Object Diagnosis::toJson() const {
  json::Object value{{"health", nameOf(health)}, {"summary", summary}};
  if (!cause.empty()) {
    value["cause"] = cause;
    value["next"] = next;
  }
  if (since) value["since"] = formatTime(*since);
  if (outage) value["outage"] = describe(*outage);
  return value;
}

std::optional<WallTime> lastSeen(const History& history, bool isConnected) {
  if (isConnected) return wallNow();
  Instant last;
  for (const Connection& one : history.connections)
    last = std::max(last, one.ended.value_or(instantNow()));
  return ifKnown(toWallTime(last));
}

std::string_view versionIn(const History& history) {
  for (const Connection& one : history.connections | std::views::reverse) {
    if (!one.version.get().empty()) return one.version.get();
  }
  return "";
}

json::Array describe(const History& history) {
  json::Array all;
  for (const Connection& one : history.connections | std::views::reverse) {
    json::Object value{{"began", formatTime(toWallTime(one.began))},
                       {"from", one.from},
                       {"server", one.run.server.get()},
                       {"version", one.version.get()}};
    if (one.ended) {
      value["ended"] = formatTime(toWallTime(*one.ended));
      value["cause"] = nameOf(one.loss);
      value["summary"] = wordingOf(one.loss).summary;
      value["detail"] = one.detail.get();
    }
    all.push_back(std::move(value));
  }
  return all;
}

}  // namespace postern::fleet
