#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "base/time.h"
#include "kube/labels_and_taints.h"

namespace postern::store {

enum class NodeState : uint8_t {
  Admitted,
  Open,     // An administrator has freed the name for the next machine that claims it.
  Revoked,  // Nothing may act under the name.
};

// What Postern knows of a node. It is the authority, since a kubelet can write its Node object.
struct NodeRecord {
  struct Key {
    std::string purpose;
    std::string fingerprint;
    WallTime until;      // The end of the newest certificate that Postern gave it, or else zero.
    std::string issuer;  // The key id of the CA that signed the newest certificate for it.
    bool operator==(const Key&) const = default;
  };

  // Without the name, the password hash and the versions, which each store keeps its own way.
  [[nodiscard]] std::string encode() const;
  static Result<NodeRecord> decode(std::string name, std::string_view text);

  [[nodiscard]] std::string_view stateName() const;
  [[nodiscard]] bool listsKey(std::string_view fingerprint) const;
  // Two keys a purpose stay valid, so that a node can change over; older ones are retired.
  void addKey(const Key& key);
  // Of the certificates for each purpose's newest key, if Postern issued any.
  [[nodiscard]] std::optional<WallTime> firstExpiry() const;
  // Ends the password and every key, and leaves the record in the new state.
  void reset(NodeState next, WallTime now);
  // Leaves only what must outlast the name's holders.
  void vacate();

  bool operator==(const NodeRecord&) const = default;

  std::string name;
  NodeState state = NodeState::Admitted;
  std::string passwordHash;
  std::vector<Ip> addresses;
  std::vector<Key> keys;
  WallTime joined;

  // The cluster, not Postern, signs this kubelet's certificates, and may renew them unseen.
  bool followsKubelet = false;
  // A certificate that the cluster signed counts only if it starts after this and is not retired.
  WallTime certifiedAfter;
  std::vector<std::string> retiredKeys;
  // So that a machine which was replaced does not take its name back by simply retrying.
  std::string retiredPasswordHash;

  bool isUnfinished = false;  // Neither a Node nor a tunnel has come for it, so it may expire.
  bool hadNode = false;       // So the lack of one means that it was deleted.
  std::string nodeUid;        // And so does a Node with another.

  kube::LabelsAndTaints tokenLabelsAndTaints;
  kube::LabelsAndTaints ownLabelsAndTaints;
  bool owesTokenLabelsAndTaints = false;  // They, or the quarantine's, are not on its Node yet.

  std::string reservedKey;     // If it is open: the only key that may claim the name.
  bool needsApproval = false;  // If it is open, and for no key yet: whoever asks must wait.
  // It is open, and counts as no record at all. It is kept for what vacate() leaves.
  bool isVacant = false;

  // These three outlast a reset. Tokens are named as auth::TokenId names them.
  std::vector<std::string> joinTokens;    // That its last machine showed. Empty if not known.
  std::vector<std::string> heldTokens;    // That its revoked machines may have.
  std::vector<std::string> rejectedKeys;  // That may not ask for the name.

  // When its last revocation ended, or zero. The revoked machine may have any service-account token
  // that was bound to the node until then. This outlasts a reset too.
  WallTime revokedUntil;

  // These two are about the Node, and so outlast a reset.
  bool isQuarantined = false;
  std::vector<std::string> approvalLabels;  // The keys that quarantine takes off it.

  // While a Lease holds it: the version of the Secret that it is to replace, or zero.
  std::optional<uint64_t> deferredOver;
  uint64_t version = 0;  // Zero until it is stored.
};

inline bool isUnclaimed(const NodeRecord& record) {
  return record.version == 0 || record.state == NodeState::Open;
}

// Null unless it counts as a record of its node.
inline const NodeRecord* ifStored(const NodeRecord& record) {
  return record.version != 0 && !record.isVacant ? &record : nullptr;
}

}  // namespace postern::store
