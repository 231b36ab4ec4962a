#include "cli/doctor/symptoms.h"

namespace postern::doctor {

Symptoms::Symptoms(const Error& error)
    : reachedPostern(error.message.contains("port 0 cannot be dialled")),
      leadsToOtherNode(error.message.contains("which leads to node")),
      wasDialledDirectly(error.message.contains("directly, as")),
      agentForbidsPort(error.message.contains("its agent does not allow")),
      needsAdministrator(error.fault == Fault::Forbidden &&
                         error.message.contains("an administrator")),
      lacksRight(error.fault == Fault::Forbidden && error.message.contains("cannot get resource")),
      certificateIsRefused(error.message.contains("x509:")),
      certificateLacksName(error.message.contains("x509: certificate is valid for")),
      egressSocketIsShut(error.message.contains("dial unix")),
      dialFailed(error.message.contains("error trying to reach service")),
      namesPosternsRoute(error.message.contains("/postern/")) {}

}  // namespace postern::doctor
