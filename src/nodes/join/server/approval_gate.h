#pragma once

#include <set>
#include <string>
#include <string_view>

#include "nodes/approval/server/waiting_room.h"
#include "nodes/join/server/join_context.h"
#include "nodes/join/server/join_request.h"
#include "nodes/join/server/token_holds.h"

namespace postern::join {

// Decides which machines need an administrator's word, and sends those to the waiting room. Lives
// on the control loop.
class ApprovalGate {
 public:
  ApprovalGate(const JoinContext& context, approval::WaitingRoom& room)
      : context_(context), room_(room) {}

  // Must hear of each changed record, with null for one that is gone.
  void noteRecord(const std::string& name, const store::NodeRecord* record);

  // For a name that is free.
  Task<Result<>> checkApproval(const store::NodeRecord& record, const JoinAttempt& attempt,
                               bool isItsKubelet);
  // For a certificate that names no node, and so cannot be approved.
  [[nodiscard]] Result<> checkTokenAlone(const JoinRequest& joinRequest) const;
  // Gives what to tell it. `command` is the one that would let it in.
  Task<Error> sendToWait(const JoinAttempt& attempt, std::string_view command,
                         std::string_view cause);

  // These two are for one name, or with none for all.
  [[nodiscard]] bool mayHaveWaiters(const std::string& node) const;
  Task<Result<approval::WaitingRoom::Machines>> waitingFor(std::string node);

 private:
  // Why a token does not get the free name at once. Empty if it does.
  [[nodiscard]] std::string causeToWait(const store::NodeRecord& record,
                                        const JoinRequest& joinRequest) const;

  const JoinContext& context_;
  approval::WaitingRoom& room_;
  TokenHolds holds_;
  std::set<std::string> needingApproval_;
};

}  // namespace postern::join
