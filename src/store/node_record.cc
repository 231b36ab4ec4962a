#include "store/node_record.h"

#include <algorithm>
#include <array>

#include "base/json.h"

namespace postern::store {
namespace {

constexpr int64_t kFormat = 1;
constexpr std::array<std::string_view, 3> kStateNames{"admitted", "open", "revoked"};
constexpr ptrdiff_t kKeysPerPurpose = 2;
constexpr size_t kMostRetiredKeys = 12;
// kube-controller-manager dates what it signs this far back.
constexpr auto kSignerBackdating = 5min;

void retire(NodeRecord& record, std::vector<NodeRecord::Key>::iterator key) {
  record.retiredKeys.push_back(key->fingerprint);
  record.keys.erase(key);
  if (record.retiredKeys.size() > kMostRetiredKeys) {
    record.retiredKeys.erase(record.retiredKeys.begin());
  }
}

}  // namespace

std::string NodeRecord::encode() const {
  json::Array keyList;
  for (const Key& key : keys) {
    keyList.push_back(json::Object{{"purpose", key.purpose},
                                   {"sha256", key.fingerprint},
                                   {"until", key.until.time_since_epoch().count()},
                                   {"issuer", key.issuer}});
  }
  return json::serialize(json::Object{{"format", kFormat},
                                      {"state", stateName()},
                                      {"addresses", json::arrayOf(textsOf(addresses))},
                                      {"keys", std::move(keyList)},
                                      {"joined", joined.time_since_epoch().count()},
                                      {"followsKubelet", followsKubelet},
                                      {"certifiedAfter", certifiedAfter.time_since_epoch().count()},
                                      {"retiredKeys", json::arrayOf(retiredKeys)},
                                      {"retiredPasswordHash", retiredPasswordHash},
                                      {"unfinished", isUnfinished},
                                      {"hadNode", hadNode},
                                      {"nodeUid", nodeUid},
                                      {"tokenMarks", tokenLabelsAndTaints.toJson()},
                                      {"ownMarks", ownLabelsAndTaints.toJson()},
                                      {"owesTokenMarks", owesTokenLabelsAndTaints},
                                      {"reservedKey", reservedKey},
                                      {"needsApproval", needsApproval},
                                      {"vacant", isVacant},
                                      {"joinTokens", json::arrayOf(joinTokens)},
                                      {"heldTokens", json::arrayOf(heldTokens)},
                                      {"rejectedKeys", json::arrayOf(rejectedKeys)},
                                      {"revokedUntil", revokedUntil.time_since_epoch().count()},
                                      {"quarantined", isQuarantined},
                                      {"approvalLabels", json::arrayOf(approvalLabels)}});
}

Result<NodeRecord> NodeRecord::decode(std::string name, std::string_view text) {
  const json::Value value = json::parse(text).value_or(nullptr);
  if (json::number(value, "/format") > kFormat) {
    return fail(Fault::Internal, "the record of node {} was written by a newer Postern", name);
  }
  const auto* state = std::ranges::find(kStateNames, json::text(value, "/state"));
  const auto addresses = parseIps(json::texts(value, "/addresses"));
  const auto tokenLabelsAndTaints = kube::LabelsAndTaints::fromJson(json::at(value, "/tokenMarks"));
  const auto ownLabelsAndTaints = kube::LabelsAndTaints::fromJson(json::at(value, "/ownMarks"));
  if (json::number(value, "/format") != kFormat || state == kStateNames.end() || !addresses ||
      !tokenLabelsAndTaints || !ownLabelsAndTaints) {
    return fail(Fault::Internal, "the record of node {} is damaged", name);
  }
  const auto timeAt = [&](std::string_view pointer) {
    return WallTime(std::chrono::seconds(json::number(value, pointer)));
  };
  NodeRecord record{.name = std::move(name),
                    .state = static_cast<NodeState>(state - kStateNames.begin()),
                    .addresses = *addresses,
                    .joined = timeAt("/joined"),
                    .followsKubelet = json::flag(value, "/followsKubelet"),
                    .certifiedAfter = timeAt("/certifiedAfter"),
                    .retiredKeys = json::texts(value, "/retiredKeys"),
                    .retiredPasswordHash = json::text(value, "/retiredPasswordHash"),
                    .isUnfinished = json::flag(value, "/unfinished"),
                    .hadNode = json::flag(value, "/hadNode"),
                    .nodeUid = json::text(value, "/nodeUid"),
                    .tokenLabelsAndTaints = *tokenLabelsAndTaints,
                    .ownLabelsAndTaints = *ownLabelsAndTaints,
                    .owesTokenLabelsAndTaints = json::flag(value, "/owesTokenMarks"),
                    .reservedKey = json::text(value, "/reservedKey"),
                    .needsApproval = json::flag(value, "/needsApproval"),
                    .isVacant = json::flag(value, "/vacant"),
                    .joinTokens = json::texts(value, "/joinTokens"),
                    .heldTokens = json::texts(value, "/heldTokens"),
                    .rejectedKeys = json::texts(value, "/rejectedKeys"),
                    .revokedUntil = timeAt("/revokedUntil"),
                    .isQuarantined = json::flag(value, "/quarantined"),
                    .approvalLabels = json::texts(value, "/approvalLabels")};
  for (const json::Value& key : json::items(value, "/keys")) {
    record.keys.push_back({json::text(key, "/purpose"), json::text(key, "/sha256"),
                           WallTime(std::chrono::seconds(json::number(key, "/until"))),
                           json::text(key, "/issuer")});
  }
  return record;
}

std::string_view NodeRecord::stateName() const { return kStateNames[std::to_underlying(state)]; }

bool NodeRecord::listsKey(std::string_view fingerprint) const {
  return std::ranges::find(keys, fingerprint, &Key::fingerprint) != keys.end();
}

std::optional<WallTime> NodeRecord::firstExpiry() const {
  std::map<std::string_view, WallTime> newest;
  for (const Key& key : keys) newest[key.purpose] = key.until;
  std::optional<WallTime> first;
  for (const auto& [purpose, until] : newest) {
    if (until != WallTime()) first = std::min(first.value_or(until), until);
  }
  return first;
}

void NodeRecord::addKey(const Key& key) {
  for (Key& listed : keys) {
    if (listed.purpose != key.purpose || listed.fingerprint != key.fingerprint) continue;
    if (key.until != WallTime()) listed = key;
    return;
  }
  keys.push_back(key);
  if (std::ranges::count(keys, key.purpose, &Key::purpose) > kKeysPerPurpose) {
    retire(*this, std::ranges::find(keys, key.purpose, &Key::purpose));
  }
}

void NodeRecord::reset(NodeState next, WallTime now) {
  while (!keys.empty()) retire(*this, keys.begin());
  if (state == NodeState::Revoked && next != state) revokedUntil = std::max(revokedUntil, now);
  state = next;
  if (!passwordHash.empty()) retiredPasswordHash = std::exchange(passwordHash, {});
  addresses.clear();
  followsKubelet = isUnfinished = hadNode = owesTokenLabelsAndTaints = needsApproval = isVacant =
      false;
  nodeUid.clear();
  reservedKey.clear();
  tokenLabelsAndTaints = ownLabelsAndTaints = {};
  certifiedAfter = std::max(certifiedAfter, now - kSignerBackdating);
}

void NodeRecord::vacate() {
  *this = {.name = name,
           .state = NodeState::Open,
           .isVacant = true,
           .heldTokens = heldTokens,
           .rejectedKeys = rejectedKeys,
           .revokedUntil = revokedUntil,
           .deferredOver = deferredOver,
           .version = version};
}

}  // namespace postern::store
