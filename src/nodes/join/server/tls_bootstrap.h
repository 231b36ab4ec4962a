#pragma once

#include <string>

#include "nodes/approval/server/quarantine.h"
#include "nodes/join/server/approval_gate.h"

namespace postern::join {

// In Kubernetes' TLS bootstrap, the cluster signs a kubelet's certificate for whoever has a
// bootstrap token. This gives such a request a name on the same terms as a join.
class TlsBootstrap {
 public:
  TlsBootstrap(const JoinContext& context, ApprovalGate& gate, approval::WaitingRoom& room,
               approval::Quarantine& quarantine)
      : context_(context), gate_(gate), room_(room), quarantine_(quarantine) {}

  // From any loop: whether a token may ask the cluster to sign this request. It uses up an
  // approval.
  Task<Result<>> vetRequest(std::string requestPem, auth::TokenId token, std::string from);

 private:
  Task<Result<>> vetName(std::string node, auth::TokenId token, std::string from);
  Task<Result<>> checkAgainst(const store::NodeRecord& record, const JoinAttempt& attempt);

  const JoinContext& context_;
  ApprovalGate& gate_;
  approval::WaitingRoom& room_;
  approval::Quarantine& quarantine_;
};

}  // namespace postern::join
