#include "nodes/approval/server/waiting_room.h"

#include <algorithm>
#include <bit>

#include "async/concurrency.h"
#include "base/crypto.h"
#include "base/encoding.h"
#include "base/log.h"
#include "base/text.h"
#include "net/pre_auth_limiter.h"

namespace postern::approval {
namespace {

constexpr int64_t kWaitingFormat = 1;
// Both the label, whose value stands for the node's name, and the annotation.
constexpr std::string_view kWaitingKey = "postern/waiting";
constexpr std::string_view kWaitingLeasePrefix = "postern-waiting-";
// k3s's agents wait 10 s for their answer.
constexpr Duration kTimeForLeases = 3s;
constexpr Duration kAfterFailedWrite = 20s;
constexpr size_t kFingerprintDigits = 64;
// Too many for anyone to find a second key that starts alike.
constexpr size_t kFewestDigits = 16;

// A node's name may be too long for a label, or for a part of a name.
std::string shortHashOf(std::string_view text) { return sha256(text).substr(0, 32); }

std::string placeOf(const std::string& node, const std::string& fingerprint) {
  return shortHashOf(node + "\n" + fingerprint);
}

bool isLowerHex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

json::Value noticeIn(const json::Value& lease) {
  return json::parse(json::text(lease, "/metadata/annotations/postern~1waiting")).value_or(nullptr);
}

std::optional<WaitingRoom::Machine> machineIn(const json::Value& notice) {
  const auto timeAt = [&](std::string_view pointer) {
    return parseTime(json::text(notice, pointer)).value_or(WallTime());
  };
  WaitingRoom::Machine machine{json::text(notice, "/node"), json::text(notice, "/sha256"),
                               printable(json::text(notice, "/from"), 64), timeAt("/since"),
                               timeAt("/seen")};
  const bool isSound = isDnsName(machine.node) && isLowerHex(machine.fingerprint) &&
                       machine.fingerprint.size() == kFingerprintDigits;
  return isSound ? std::optional(std::move(machine)) : std::nullopt;
}

}  // namespace

WaitingRoom::WaitingRoom(kube::Api* api, Duration lifetime)
    : api_(api), lifetime_(std::max<Duration>(lifetime, 1min)) {
  if (api == nullptr) return;
  leases_.emplace(*api, store::kLeases, "the waiting room", std::string(kWaitingLeasePrefix), "");
}

Task<bool> WaitingRoom::enter(std::string node, std::string fingerprint, std::string from) {
  const std::string name = placeOf(node, fingerprint);
  if (!places_.contains(name)) {
    std::erase_if(places_, [this](const auto& entry) { return !isCurrent(entry.second.machine); });
    const auto address = Ip::parse(from);
    const std::string origin = address ? originOf(*address).text() : from;
    const bool isNameFull = listOwn(node).size() >= kMostForOneName;
    if (isNameFull || places_.size() >= kMostMachines) {
      const auto displaced = toDisplace(isNameFull ? node : "", origin);
      noteOverflow(displaced ? displaced->node : node, displaced ? displaced->from : from);
      if (!displaced) co_return false;
      // It takes the machine out before it first waits, and then deletes its Lease.
      dismissing_.spawn(dismiss(displaced->node, displaced->fingerprint));
    }
    log::info("a machine at {} waits to be node {}, with the key {}", from, node, fingerprint);
    places_[name] = {{node, fingerprint, "", wallNow()}, origin, ++arrivals_};
  }
  Place& place = places_.at(name);
  place.machine.from = std::move(from);
  place.machine.seen = wallNow();
  if (!leases_ || Clock::now() < place.nextWrite) co_return true;

  place.nextWrite = Clock::now() + kAfterFailedWrite;
  const Result<> written =
      co_await withTimeout(kTimeForLeases, "writing its Lease", writeLease(place.machine));
  if (!written) {
    log::warning("other servers will not show that node {} waits: {}", node,
                 written.error().message);
  } else if (const auto still = places_.find(name); still != places_.end()) {
    still->second.nextWrite = Clock::now() + lifetime_ / 3;
  }
  co_return true;
}

std::optional<WaitingRoom::Machine> WaitingRoom::toDisplace(const std::string& node,
                                                            const std::string& origin) const {
  std::map<std::string_view, std::vector<const Place*>> byOrigin{{origin, {}}};
  for (const auto& [name, place] : places_) {
    if (node.empty() || place.machine.node == node) byOrigin[place.origin].push_back(&place);
  }
  const auto& most = std::ranges::max_element(byOrigin, {}, [](const auto& one) {
                       return one.second.size();
                     })->second;
  if (most.size() <= byOrigin[origin].size() + 1) return std::nullopt;
  return std::ranges::max(most, {}, &Place::arrival)->machine;
}

void WaitingRoom::noteOverflow(const std::string& node, const std::string& from) {
  overflowsUntil_ = Clock::now() + lifetime_;
  if (std::has_single_bit(++turnedAway_)) {
    log::warning("the waiting room has no place for node {} from {}; {} such requests so far", node,
                 from, turnedAway_);
  }
}

Task<> WaitingRoom::dismiss(std::string node, std::string fingerprint) {
  const auto isMeant = [&](const Machine& machine) {
    return machine.node == node && (fingerprint.empty() || machine.fingerprint == fingerprint);
  };
  std::erase_if(places_, [&](const auto& entry) { return isMeant(entry.second.machine); });
  // A Lease that is left behind runs out by itself.
  const auto leases = co_await readLeases(node);
  if (!leases) co_return;
  for (const Leased& lease : *leases) {
    if (!lease.machine || !isMeant(*lease.machine)) continue;
    if (!co_await withTimeout(kTimeForLeases, "it", leases_->remove(lease.name, lease.version)))
      break;
  }
}

void WaitingRoom::noteRecord(const store::NodeRecord& record) {
  std::erase_if(places_, [&](const auto& entry) {
    const Machine& machine = entry.second.machine;
    return machine.node == record.name &&
           (record.state == store::NodeState::Revoked || record.listsKey(machine.fingerprint) ||
            std::ranges::count(record.rejectedKeys, machine.fingerprint) > 0);
  });
}

Task<Result<WaitingRoom::Machines>> WaitingRoom::list(std::string node) {
  CO_TRY_ASSIGN(const std::vector<Leased> leases, co_await readLeases(node));
  std::map<std::string, Machine> distinct;
  const auto add = [&](const Machine& machine) {
    Machine& known =
        distinct.try_emplace(placeOf(machine.node, machine.fingerprint), machine).first->second;
    known.since = std::min(known.since, machine.since);
  };
  std::ranges::for_each(listOwn(node), add);
  for (const Leased& lease : leases) {
    if (lease.machine && (node.empty() || lease.machine->node == node)) add(*lease.machine);
  }
  std::multimap<std::pair<std::string_view, WallTime>, const Machine*> inOrder;
  for (const auto& [name, machine] : distinct)
    inOrder.insert({{machine.node, machine.since}, &machine});
  Machines all;
  for (const auto& [rank, machine] : inOrder) all.push_back(*machine);
  co_return all;
}

WaitingRoom::Machines WaitingRoom::listOwn(const std::string& node) const {
  Machines all;
  for (const auto& [name, place] : places_) {
    const Machine& machine = place.machine;
    if ((node.empty() || machine.node == node) && isCurrent(machine)) all.push_back(machine);
  }
  return all;
}

Task<> WaitingRoom::sweep() {
  for (;; co_await sleepFor(lifetime_ / 2)) {
    const auto leases = co_await readLeases("");
    if (!leases) continue;
    for (const Leased& lease : *leases) {
      if (!lease.machine) std::ignore = co_await leases_->remove(lease.name, lease.version);
    }
  }
}

// Either way, so that a Lease with a date far ahead does not stay for ever.
bool WaitingRoom::isCurrent(const Machine& machine) const {
  return std::chrono::abs(wallNow() - machine.seen) <=
         std::chrono::ceil<std::chrono::seconds>(lifetime_);
}

Task<Result<>> WaitingRoom::writeLease(Machine machine) {
  const std::string name = placeOf(machine.node, machine.fingerprint);
  CO_TRY_ASSIGN(const json::Value lease, co_await leases_->get(name));
  if (const auto earlier = machineIn(noticeIn(lease)); earlier && isCurrent(*earlier)) {
    machine.since = std::min(machine.since, earlier->since);
  }
  const json::Object notice{
      {"format", kWaitingFormat},           {"node", machine.node},
      {"sha256", machine.fingerprint},      {"from", machine.from},
      {"since", formatTime(machine.since)}, {"seen", formatTime(machine.seen)}};
  json::Object metadata{{"labels", json::Object{{kWaitingKey, shortHashOf(machine.node)}}},
                        {"annotations", json::Object{{kWaitingKey, json::serialize(notice)}}}};
  CO_TRY(co_await leases_->put(name, kube::versionOf(lease), {{"metadata", std::move(metadata)}}));
  co_return {};
}

Task<Result<std::vector<WaitingRoom::Leased>>> WaitingRoom::readLeases(std::string node) {
  std::vector<Leased> all;
  if (api_ == nullptr) co_return all;
  const std::string selector =
      std::string(kWaitingKey) + (node.empty() ? "" : "=" + shortHashOf(node));
  const std::string path = fmt::format("{}?limit={}&labelSelector={}", store::kLeases,
                                       4 * kMostMachines, percentEncode(selector));
  const auto listing = co_await withTimeout(kTimeForLeases, "the request", api_->get(path));
  if (!listing) co_return listing.error().as(Fault::Unavailable).within("reading the waiting room");
  for (const json::Value& lease : json::items(*listing, "/items")) {
    const std::string name = json::text(lease, "/metadata/name");
    const json::Value notice = noticeIn(lease);
    if (!name.starts_with(kWaitingLeasePrefix) || json::number(notice, "/format") > kWaitingFormat)
      continue;
    std::optional<Machine> machine = machineIn(notice);
    if (machine && !isCurrent(*machine)) machine.reset();
    all.push_back(
        {name.substr(kWaitingLeasePrefix.size()), kube::versionOf(lease), std::move(machine)});
  }
  co_return all;
}

Result<std::string> chooseKey(const WaitingRoom::Machines& machines, const std::string& reserved,
                              const std::optional<std::string>& given) {
  std::string start = lowerCase(given.value_or(""));
  if (given &&
      (start.size() < kFewestDigits || start.size() > kFingerprintDigits || !isLowerHex(start))) {
    return fail(Fault::Invalid, "a fingerprint is {} hex digits; give at least the first {}",
                kFingerprintDigits, kFewestDigits);
  }
  if (start.size() == kFingerprintDigits || (!given && machines.empty())) return start;

  std::vector<std::string> matches;
  std::vector<std::string> choices;
  const auto consider = [&](const std::string& fingerprint, const std::string& note) {
    if (fingerprint.starts_with(start)) matches.push_back(fingerprint);
    // Only the start: a command hides longer runs of digits in an error, which may be tokens.
    choices.push_back(fingerprint.substr(0, kFewestDigits) + note);
  };
  if (!reserved.empty()) consider(reserved, ", approved already");
  for (const WaitingRoom::Machine& machine : machines) {
    if (machine.fingerprint != reserved) consider(machine.fingerprint, " from " + machine.from);
  }
  if (matches.size() == 1) return matches.front();
  if (choices.empty()) {
    return fail(Fault::NotFound, "no machine is waiting; to go ahead of one, give all {} digits",
                kFingerprintDigits);
  }
  if (matches.empty()) {
    return fail(Fault::NotFound, "no waiting machine has that fingerprint; there are: {}",
                joinWith(choices, "; "));
  }
  return fail(Fault::Conflict,
              "several machines ask for the name; give the --fingerprint that yours has logged: {}",
              joinWith(choices, "; "));
}

}  // namespace postern::approval
