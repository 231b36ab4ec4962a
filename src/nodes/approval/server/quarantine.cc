#include "nodes/approval/server/quarantine.h"

#include <algorithm>
#include <functional>
#include <set>

#include "base/log.h"
#include "kube/node_lookup.h"

namespace postern::approval {
namespace {

constexpr size_t kMostApprovalLabels = 128;
// Each costs the cluster a Node, and takes nothing but the token.
constexpr size_t kMostQuarantined = 1000;

Result<> checkIsSameNode(const store::NodeRecord& record,
                         const Quarantine::CheckedNode& checkedNode) {
  const auto changed = [&](std::string_view how) {
    return fail(Fault::Conflict, "node {} is not released: {}", record.name, how);
  };
  if (ifStored(record) == nullptr) {
    return checkedNode.key.empty() ? Result<>() : changed("its record has been deleted");
  }
  if (record.state == store::NodeState::Revoked) return changed("it is revoked");
  if (record.state == store::NodeState::Open) return changed("it has been replaced");
  const bool isSameMachine =
      checkedNode.key.empty() ? record.keys.empty() : record.listsKey(checkedNode.key);
  if (!isSameMachine || record.owesTokenLabelsAndTaints) {
    return changed("it has been replaced, or has joined again, with keys that were not checked");
  }
  if (!record.nodeUid.empty() && record.nodeUid != checkedNode.nodeUid) {
    return changed("its record is for another Node of that name");
  }
  return {};
}

// Edits a record, but makes none.
Task<Result<>> editIfStored(store::Records& records, std::string node,
                            std::function<Result<>(store::NodeRecord&)> edit) {
  bool isAbsent = false;
  const Result<> edited =
      co_await records.update(std::move(node), [&](store::NodeRecord& record) -> Task<Result<>> {
        CO_TRY(edit(record));
        isAbsent = record.version == 0;
        co_return isAbsent ? fail(Fault::NotFound, "there is no record") : Result<>();
      });
  co_return isAbsent ? Result<>() : edited;
}

}  // namespace

// In any mode, a new machine has not passed the checks that the name's last one did.
bool Quarantine::takesNewcomerTo(const store::NodeRecord& record) const {
  return isForAll_ || !record.approvalLabels.empty();
}

Result<> Quarantine::checkRoomFor(const std::string& node) const {
  if (table_.quarantinedCount() + records_.writesUnderWay() < kMostQuarantined) return {};
  const auto arriving = std::ranges::count_if(records_.beingAdded(), [&](const auto& other) {
    return other.first != node && other.second->isQuarantined;
  });
  if (table_.quarantinedCount() + static_cast<size_t>(arriving) < kMostQuarantined) return {};
  return fail(Fault::Busy, "{} nodes are in quarantine already; approve or delete some",
              kMostQuarantined);
}

// Not for the control plane, which no check approves.
void Quarantine::inherit(store::NodeRecord& record, const json::Value& node) const {
  const kube::Node found = kube::Node::from(node, "");
  if (found.isControlPlane || record.name == table_.policy().localNode) return;
  record.isQuarantined |= found.isQuarantined;
}

Task<Result<>> Quarantine::impose(std::string node) {
  return editIfStored(records_, std::move(node), [](store::NodeRecord& record) {
    record.isQuarantined = true;
    return Result<>();
  });
}

Task<Result<>> Quarantine::release(std::string node, CheckedNode checkedNode) {
  const auto edit = [checkedNode = std::move(checkedNode)](store::NodeRecord& record) -> Result<> {
    TRY(checkIsSameNode(record, checkedNode));
    record.isQuarantined = false;
    // Those of earlier approvals, by other profiles, may still be on the Node.
    std::set<std::string> keys(checkedNode.labelKeys.begin(), checkedNode.labelKeys.end());
    for (const std::string& key : record.approvalLabels) {
      if (keys.size() < kMostApprovalLabels) keys.insert(key);
    }
    record.approvalLabels = {keys.begin(), keys.end()};
    return {};
  };
  return editIfStored(records_, std::move(node), edit);
}

// Another server may just have released it. An approval writes the record and then the Node, so
// this reads them the other way round, and patches only the version that it read.
Task<Result<>> Quarantine::restoreTaint(std::string node) {
  CO_TRY_ASSIGN(const json::Value object, co_await kube::fetchNode(api_, node));
  if (object.is_null() || kube::Node::from(object, "").isQuarantined) co_return {};
  CO_TRY_ASSIGN(const store::NodeRecord record, co_await records_.read(node));
  if (!record.isQuarantined) co_return {};
  const Result<> written = co_await kube::writeLabelsAndTaints(
      *api_, node, object, kube::LabelsAndTaints::ofQuarantine(), record.approvalLabels);
  // Whatever changed the Node brings it up again.
  if (!written) co_return written.error().fault == Fault::Conflict ? Result<>() : written;
  log::warning(
      "put the taint {0} back on node {1}, whose record is in quarantine; `postern node "
      "approve {1}` lifts both",
      kube::kQuarantineTaint, node);
  co_return {};
}

Task<Result<>> Quarantine::makeNode(std::string node, bool needsRecord) {
  // A deleted Node's record is about to go, or has just gone. A Node that was made now would have
  // none, and so would keep its own agent from joining again.
  CO_TRY_ASSIGN(const store::NodeRecord record, co_await records_.read(node));
  if (record.hadNode || (needsRecord && isUnclaimed(record))) co_return {};
  CO_TRY_ASSIGN(const bool registered, co_await kube::nodeExists(api_, node));
  if (registered) co_return {};
  CO_TRY(co_await impose(node));
  const Result<> made = co_await kube::writeLabelsAndTaints(
      *api_, node, nullptr, kube::LabelsAndTaints::ofQuarantine(), {});
  if (made) log::info("made the Node {} for its kubelet, in quarantine", node);
  if (made || made.error().fault == Fault::Conflict) co_return {};
  co_return made.error().as(Fault::Unavailable).within("making the Node");
}

}  // namespace postern::approval
