#pragma once

#include <optional>
#include <string>
#include <vector>

#include "nodes/join/server/approval_gate.h"
#include "nodes/join/server/claim_rules.h"

namespace postern::join {

// Carries out an administrator's decisions about a name. Lives on the control loop.
class NodeAdmin {
 public:
  // A fingerprint is as approval::chooseKey() takes it.
  struct Choice {
    std::optional<std::string> fingerprint;
    std::optional<std::string> ifMatch;  // Nothing is done unless this is still the name's etag.
    bool isDryRun = false;
    bool isForAnyone = false;
    bool mayLiftRevocation = false;
  };

  NodeAdmin(const JoinContext& context, ClaimRules& rules, ApprovalGate& gate,
            approval::WaitingRoom& room)
      : context_(context), rules_(rules), gate_(gate), room_(room) {}

  // Reserves a name that nobody holds for one key, and says which. A successor's must be named.
  Task<Result<std::string>> approve(std::string node, Choice choice);
  // Turns one key away, and says which. The name stays as it is.
  Task<Result<std::string>> reject(std::string node, Choice choice);
  // Ends the node's password and keys, and reserves the name for the key that is named. If nobody
  // waits, none need be: the next machine must then be approved, unless the name is for anyone.
  Task<Result<>> replace(std::string node, Choice choice);
  // Ends them, bars the name, and holds the tokens that the machine may have.
  Task<Result<>> revoke(std::string node, Choice choice);
  // Frees the name of all but its holds and rejected keys, once its Node is gone; a dry run does
  // not wait for that. Says whether it lifts a revocation.
  Task<Result<bool>> remove(std::string node, Choice choice);

 private:
  Task<Result<>> checkRemovable(const store::NodeRecord& record, const Choice& choice);
  Task<Result<approval::WaitingRoom::Machines>> candidatesFor(std::string node, bool isNamed);
  Task<Result<>> checkIsKnown(const store::NodeRecord& record);
  [[nodiscard]] Result<> checkUnchanged(const store::NodeRecord& record,
                                        const Choice& choice) const;
  [[nodiscard]] Result<std::vector<std::string>> tokensOnMachine(
      const store::NodeRecord& record) const;

  const JoinContext& context_;
  ClaimRules& rules_;
  ApprovalGate& gate_;
  approval::WaitingRoom& room_;
};

}  // namespace postern::join
