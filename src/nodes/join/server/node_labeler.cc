#include "nodes/join/server/node_labeler.h"

#include "base/encoding.h"
#include "base/text.h"
#include "kube/labels.h"
#include "kube/node_lookup.h"
#include "kube/selectors.h"

namespace postern::join {

Task<Result<>> NodeLabeler::applyTokenLabelsAndTaints(std::string node) {
  const store::SharedRecord known = context_.records.find(node);
  if (context_.api == nullptr || !known || !known->owesTokenLabelsAndTaints) co_return {};
  co_return co_await context_.records.update(
      node, [&](store::NodeRecord& record) -> Task<Result<>> {
        if (record.version == 0)
          co_return fail(Fault::Unavailable, "node {} was just deleted", node);
        if (!std::exchange(record.owesTokenLabelsAndTaints, false)) co_return {};
        record.hadNode = true;
        record.isUnfinished = false;
        const kube::LabelsAndTaints labelsAndTaints =
            record.tokenLabelsAndTaints.over(record.ownLabelsAndTaints);
        if (!record.isQuarantined)
          co_return co_await kube::labelAndTaintNode(*context_.api, node, labelsAndTaints);
        co_return co_await kube::labelAndTaintNode(
            *context_.api, node, labelsAndTaints.over(kube::LabelsAndTaints::ofQuarantine()),
            kube::IfAbsent::Make, record.approvalLabels);
      });
}

Task<Result<>> NodeLabeler::labelAndTaint(auth::ClientCertificate kubelet,
                                          kube::LabelsAndTaints labelsAndTaints) {
  return slots_.run(askerOf(kubelet), std::bind_front(&NodeLabeler::labelAndTaintInSlot, this,
                                                      kubelet, std::move(labelsAndTaints)));
}

Task<Result<>> NodeLabeler::labelAndTaintInSlot(auth::ClientCertificate kubelet,
                                                kube::LabelsAndTaints labelsAndTaints) {
  const std::string node(kubelet.kubeletOf());
  CO_TRY(labelsAndTaints.vetAsKubelets());
  CO_TRY(co_await context_.records.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    if (isUnclaimed(record)) co_return fail(Fault::Forbidden, "node {} has not joined", node);
    CO_TRY(judge(kubelet, &record));
    for (const auto& [key, value] : record.tokenLabelsAndTaints.labels) {
      if (!labelsAndTaints.labels.contains(key) || labelsAndTaints.labels[key] == value) continue;
      co_return fail(Fault::Forbidden,
                     "the label {} is its token's, and the node may not change it", key);
    }
    record.ownLabelsAndTaints = labelsAndTaints;
    co_return {};
  }));
  CO_TRY(co_await applyTokenLabelsAndTaints(node));
  if (context_.api == nullptr || labelsAndTaints.empty()) co_return {};
  if (context_.admission != Admission::Checks || node == context_.table.policy().localNode) {
    co_return co_await kube::labelAndTaintNode(*context_.api, node, labelsAndTaints);
  }
  // Or this would be a way to a Node with no taint.
  CO_TRY(co_await quarantine_.makeNode(node, /*needsRecord=*/true));
  co_return co_await kube::labelAndTaintNode(*context_.api, node, labelsAndTaints,
                                             kube::IfAbsent::Fail);
}

// The body is parsed on the caller's loop, to spare the control loop.
Task<Result<>> NodeLabeler::completeNode(std::string node, std::string body) {
  return runOn(context_.control, std::bind_front(&NodeLabeler::addRegistration, this,
                                                 std::move(node), NodeRegistration::parse(body)));
}

Task<Result<>> NodeLabeler::addRegistration(std::string node, Result<NodeRegistration> wanted) {
  if (!isMadeByPostern(node)) co_return {};
  CO_TRY_ASSIGN(const json::Value object, co_await kube::fetchNode(context_.api, node));
  if (object.is_null() || !json::text(object, "/status/nodeInfo/kubeletVersion").empty())
    co_return {};
  if (!wanted) co_return wanted.error().within("the Node to register");
  if (wanted->name != node) co_return {};

  // First, since a cloud controller acts as soon as it sees its taint.
  kube::Api& api = *context_.api;
  json::Object spec;
  if (wanted->isUnschedulable) spec["unschedulable"] = true;
  if (!wanted->providerId.empty() && json::text(object, "/spec/providerID").empty())
    spec["providerID"] = validUtf8(wanted->providerId);
  if (!spec.empty()) {
    json::Object patch{{"spec", std::move(spec)}};
    const auto patched = co_await api.call("PATCH", "/api/v1/nodes/" + percentEncode(node),
                                           std::move(patch), "application/merge-patch+json");
    if (!patched) co_return patched.error().as(Fault::Unavailable).within("writing the Node");
  }
  for (const auto& [key, value] : kube::labelsAt(object, "/metadata/labels"))
    wanted->labelsAndTaints.labels.erase(key);
  if (wanted->labelsAndTaints.empty()) co_return {};
  co_return co_await kube::labelAndTaintNode(api, node, wanted->labelsAndTaints,
                                             kube::IfAbsent::Fail);
}

bool NodeLabeler::isMadeByPostern(const std::string& node) const {
  const store::SharedRecord record = context_.records.find(node);
  return context_.admission == Admission::Checks ||
         (record && (record->isQuarantined || !record->tokenLabelsAndTaints.empty() ||
                     !record->ownLabelsAndTaints.empty()));
}

}  // namespace postern::join
