#include "nodes/approval/node_snapshot.h"

#include <algorithm>

#include "kube/objects.h"
#include "kube/postern_nodes.h"
#include "nodes/approval/run_lease.h"

namespace postern::approval {
namespace {

std::vector<Ip> routableAmong(std::vector<Ip> addresses) {
  std::erase_if(addresses, std::mem_fn(&Ip::isMachineLocal));
  return addresses;
}

}  // namespace

Member Member::from(const json::Value& node, const Profile& profile) {
  const kube::Node parts = kube::Node::from(node, "");
  const Labels labels = labelsAt(node, "/metadata/labels");
  const json::Value& machine = json::at(node, "/status/nodeInfo");
  Member member{.name = json::text(node, "/metadata/name"),
                .uid = parts.uid,
                .architecture = json::text(machine, "/architecture"),
                .version = json::text(machine, "/kubeletVersion"),
                .machineId = json::text(machine, "/machineID"),
                .bootId = json::text(machine, "/bootID"),
                .reportedAddresses = routableAmong(parts.addresses()),
                .podRanges = parts.podRanges,
                .isCordoned = json::flag(node, "/spec/unschedulable"),
                .isControlPlane = parts.isControlPlane};
  member.addresses = member.reportedAddresses;
  if (!parts.isReady) member.whyOffline = "it is not Ready";
  if (!json::at(node, "/metadata/deletionTimestamp").is_null())
    member.whyOffline = "it is being deleted";
  member.isController =
      !profile.controller.labels.empty() && hasLabels(labels, profile.controller.labels);
  for (const json::Value& taint : json::items(node, "/spec/taints")) {
    member.isQuarantined |= std::ranges::count(profile.approval.taints, json::text(taint, "/key"),
                                               &kube::LabelsAndTaints::Taint::key) > 0;
  }
  member.isApproved =
      !member.isQuarantined && hasLabels(labels, profile.approvalLabelsOf(member.name));
  return member;
}

void Member::useRecord(const json::Value& record) {
  const std::string state = json::text(record, "/state");
  if (state == "unrecorded" || state == "waiting") return;
  // One with no keys is k3s's, and knows no addresses.
  if (const json::Array& keys = json::items(record, "/keys"); !keys.empty()) {
    key = json::text(keys.back(), "/sha256");
    addresses =
        routableAmong(parseIps(json::texts(record, "/addresses")).value_or(std::vector<Ip>()));
  }
  if (state != "admitted" && state != "quarantined") whyOffline = "its record is " + state;
  if (state == "admitted") return;
  isQuarantined = true;
  isApproved = false;
}

bool Member::hasAnyOf(const std::vector<Ip>& others) const {
  return std::ranges::find_first_of(reportedAddresses, others) != reportedAddresses.end();
}

// The runs come first: one that has ended by then has approved its Node, or never will.
Task<Result<NodeSnapshot>> NodeSnapshot::read(kube::Api& api, const Profile& profile) {
  CO_TRY_ASSIGN(const std::set<std::string> underTest, co_await RunLease::nodesUnderTest(api));
  NodeSnapshot snapshot;
  CO_TRY(co_await kube::forEachObject(api, "/api/v1/nodes", "", [&](const json::Value& node) {
    Member member = Member::from(node, profile);
    member.isUnderTest = underTest.contains(member.name);
    snapshot.members[json::text(node, "/metadata/name")] = std::move(member);
  }));
  CO_TRY_ASSIGN(const json::Value records, co_await kube::listPosternNodes(api));
  for (const json::Value& record : json::items(records, "/items")) {
    const auto found = snapshot.members.find(json::text(record, "/name"));
    if (found != snapshot.members.end()) found->second.useRecord(record);
  }
  co_return snapshot;
}

const Member* NodeSnapshot::find(const std::string& name) const {
  const auto found = members.find(name);
  return found != members.end() ? &found->second : nullptr;
}

std::vector<const Member*> NodeSnapshot::controllers() const {
  std::vector<const Member*> all;
  for (const auto& [name, member] : members) {
    if (member.isController) all.push_back(&member);
  }
  return all;
}

}  // namespace postern::approval
