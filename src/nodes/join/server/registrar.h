#pragma once

#include <string>

#include "nodes/join/server/claim_writer.h"

namespace postern::join {

// Gives a machine one of its node's certificates: has the request judged, signs it on another
// thread, and has its key recorded.
class Registrar {
 public:
  Registrar(const JoinContext& context, JoinSlots& slots, ClaimRules& rules, ApprovalGate& gate,
            JoinJudge& joinJudge, ClaimWriter& claims)
      : context_(context),
        slots_(slots),
        rules_(rules),
        gate_(gate),
        judge_(joinJudge),
        claims_(claims) {}

  // From any loop. The answer in PEM, once its key is durably in the record. `readiness` is the
  // table's and the records': without them, only the server's own node is served.
  Task<Result<std::string>> certify(JoinRequest joinRequest, Result<> readiness);

 private:
  Task<Result<std::string>> certifyInSlot(JoinRequest joinRequest, Result<> readiness);
  Task<Result<>> screen(const JoinRequest& joinRequest);

  const JoinContext& context_;
  JoinSlots& slots_;
  ClaimRules& rules_;
  ApprovalGate& gate_;
  JoinJudge& judge_;
  ClaimWriter& claims_;
  HelperPool signing_{"joins", 2, 4096};  // With room for joins that have just been displaced.
};

}  // namespace postern::join
