#pragma once

#include <optional>
#include <vector>

#include "nodes/join/server/claim_rules.h"
#include "nodes/join/server/join_request.h"

namespace postern::join {

// Keeps the records of nodes whose kubelets the cluster certifies, and not Postern. Both calls may
// come from any loop.
class KubeletAdopter {
 public:
  KubeletAdopter(const JoinContext& context, JoinSlots& slots, ClaimRules& rules,
                 approval::Quarantine& quarantine)
      : context_(context), slots_(slots), rules_(rules), quarantine_(quarantine) {}

  // Records a node that the cluster already has, by its kubelet's certificate. With no addresses,
  // it gets those of its Node that it may have.
  Task<Result<>> adopt(auth::ClientCertificate kubelet, std::optional<std::vector<Ip>> addresses);
  // Lists the key of a certificate that the kubelet has renewed by itself.
  Task<Result<>> noteRenewal(auth::ClientCertificate kubelet);

 private:
  Task<Result<>> adoptInSlot(auth::ClientCertificate kubelet,
                             std::optional<std::vector<Ip>> addresses);
  Task<Result<>> listRenewedKey(auth::ClientCertificate kubelet);

  const JoinContext& context_;
  JoinSlots& slots_;
  ClaimRules& rules_;
  approval::Quarantine& quarantine_;
};

}  // namespace postern::join
