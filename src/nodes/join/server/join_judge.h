#pragma once

#include <cstdint>
#include <string>

#include "nodes/join/server/approval_gate.h"
#include "nodes/join/server/claim_rules.h"

namespace postern::join {

// By what right a machine may have a name.
enum class Entitlement : uint8_t {
  Holder,
  Member,    // The name is free, and it is the server's own node or the cluster's kubelet.
  Newcomer,  // The name is free, and it has only a token.
};

// Says whether a machine may have the name that it asks for. It signs nothing, and writes no
// record. Lives on the control loop.
class JoinJudge {
 public:
  JoinJudge(const JoinContext& context, JoinSlots& slots, ClaimRules& rules, ApprovalGate& gate)
      : context_(context), slots_(slots), rules_(rules), gate_(gate) {}

  // Whether it has shown the password of the server's own node.
  Task<Result<bool>> isLocalNode(const JoinRequest& joinRequest);
  // For a recovery, which has only a key and a password to show.
  Task<Result<>> recognise(const JoinRequest& joinRequest);
  // The checks that need no stored record: of the name, the addresses and the token's terms.
  Task<Result<>> vet(const JoinRequest& joinRequest, bool isLocal, bool isReady);
  // If it is to wait, this puts it in the waiting room.
  Task<Result<Entitlement>> entitlementOf(const store::NodeRecord& record,
                                          const JoinAttempt& attempt);

  // From any loop, for `postern agent --check`: whether it would get its name, or with no password
  // be adopted. Nothing is spent, or put in the waiting room.
  Task<Result<>> rehearse(JoinRequest joinRequest, std::string keyFingerprint);

 private:
  [[nodiscard]] bool needsNode(const JoinRequest& joinRequest) const;
  Task<Result<>> checkNotRetired(const store::NodeRecord& record, const JoinRequest& joinRequest);
  Task<Result<>> rehearseInSlot(JoinRequest joinRequest, std::string keyFingerprint);
  Task<Result<>> rehearseAdoption(const JoinRequest& joinRequest, const store::NodeRecord& record);

  const JoinContext& context_;
  JoinSlots& slots_;
  ClaimRules& rules_;
  ApprovalGate& gate_;
  FairShare recoveries_{"recoveries", 64};
  // Apart from signing, or anonymous callers could hold every join up with keys that are costly to
  // check. It has room for those that have just been displaced.
  HelperPool recognising_{"recoveries", 1, 128};
};

}  // namespace postern::join
