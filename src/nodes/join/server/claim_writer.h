#pragma once

#include <string>

#include "nodes/join/server/join_judge.h"
#include "nodes/join/server/node_labeler.h"

namespace postern::join {

// Writes a machine's claim to a name, and each key that is certified for it, into the node's
// record. Lives on the control loop.
class ClaimWriter {
 public:
  ClaimWriter(const JoinContext& context, ClaimRules& rules, JoinJudge& joinJudge,
              NodeLabeler& labeler, approval::WaitingRoom& room, approval::Quarantine& quarantine)
      : context_(context),
        rules_(rules),
        judge_(joinJudge),
        labeler_(labeler),
        room_(room),
        quarantine_(quarantine) {}

  // The attempt is judged against the very version of the record that the write replaces.
  Task<Result<>> enter(store::Records& records, const JoinAttempt& attempt);
  // Records that a tunnel or a Node has come, so the claim no longer expires.
  Task<Result<>> finishClaim(std::string node);
  // The same for a tunnel, from any loop. This waits only briefly, since the record reconciler
  // tries again.
  Task<> noteTunnel(store::SharedRecord known);

 private:
  // False if it has stored only the claim, since the Node's labels and taints must come first.
  Task<Result<bool>> listKey(store::Records& records, const JoinAttempt& attempt);
  Task<Result<>> claim(store::NodeRecord& record, const JoinAttempt& attempt,
                       Entitlement entitlement);
  void noteToken(store::NodeRecord& record, const JoinRequest& joinRequest) const;

  const JoinContext& context_;
  ClaimRules& rules_;
  JoinJudge& judge_;
  NodeLabeler& labeler_;
  approval::WaitingRoom& room_;
  approval::Quarantine& quarantine_;
};

}  // namespace postern::join
