#include "nodes/join/server/kubelet_adopter.h"

#include <algorithm>

#include "kube/node_lookup.h"

namespace postern::join {

Task<Result<>> KubeletAdopter::adopt(auth::ClientCertificate kubelet,
                                     std::optional<std::vector<Ip>> addresses) {
  return slots_.run(askerOf(kubelet), std::bind_front(&KubeletAdopter::adoptInSlot, this, kubelet,
                                                      std::move(addresses)));
}

Task<Result<>> KubeletAdopter::adoptInSlot(auth::ClientCertificate kubelet,
                                           std::optional<std::vector<Ip>> addresses) {
  const std::string node(kubelet.kubeletOf());
  CO_TRY(context_.table.policy().vetNodeName(node));
  if (!addresses) {
    addresses = context_.table.nodeOf(node).addresses();
    std::erase_if(*addresses, [&](const Ip& one) { return !context_.table.vetAddress(node, one); });
    addresses->resize(std::min(addresses->size(), kMostNodeAddresses));
  }
  rules_.dropAddressesOfOthers(node, *addresses);
  CO_TRY(rules_.vetAddresses(node, *addresses));
  co_return co_await context_.records.update(
      node, [&](store::NodeRecord& record) -> Task<Result<>> {
        if (record.version == 0) CO_TRY(rules_.checkRoomForNode(node));
        if (record.keys.empty()) {
          CO_TRY_ASSIGN(const json::Value object, co_await kube::fetchNode(context_.api, node));
          if (object.is_null() && context_.api != nullptr) {
            co_return fail(Fault::Unavailable, "the cluster has no Node named {} yet", node);
          }
          quarantine_.inherit(record, object);
        }
        // What k3s left has a password and no keys, and its kubelet may be adopted as any other.
        if (!record.keys.empty() || record.state != store::NodeState::Admitted ||
            !kubelet.issuedTo.empty()) {
          CO_TRY(judge(kubelet, ifStored(record)));
        }
        if (!record.reservedKey.empty() && record.reservedKey != kubelet.keyFingerprint) {
          co_return fail(reservedError(record));
        }
        if (record.keys.empty()) admit(record);
        if (kubelet.issuedTo.empty()) followKubelet(record, kubelet);
        // An agent that starts knows none yet, and may be a copy that is about to be refused. An
        // address that the Node has dropped is not routed anyway.
        if (!addresses->empty() || context_.api == nullptr) record.addresses = *addresses;
        rules_.noteNode(record);
        co_return {};
      });
}

Task<Result<>> KubeletAdopter::noteRenewal(auth::ClientCertificate kubelet) {
  return runOn(context_.control,
               std::bind_front(&KubeletAdopter::listRenewedKey, this, std::move(kubelet)));
}

Task<Result<>> KubeletAdopter::listRenewedKey(auth::ClientCertificate kubelet) {
  const std::string node(kubelet.kubeletOf());
  co_return co_await context_.records.update(
      node, [&](store::NodeRecord& record) -> Task<Result<>> {
        if (record.version == 0)
          co_return fail(Fault::Unavailable, "node {} was just deleted", node);
        CO_TRY_ASSIGN(const CertificateStatus status, judge(kubelet, &record));
        if (status == CertificateStatus::Renewed) followKubelet(record, kubelet);
        co_return {};
      });
}

}  // namespace postern::join
