#include "nodes/join/server/claim_rules.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "kube/node_lookup.h"

namespace postern::join {

ClaimRules::ClaimRules(const JoinContext& context, const approval::Quarantine& quarantine)
    : context_(context), quarantine_(quarantine) {
  context.records.checkAdditionsWith(std::bind_front(&ClaimRules::checkRoomFor, this));
}

Task<Result<>> ClaimRules::checkNameIsFree(const std::string& node, bool isItsKubelet) {
  CO_TRY(checkRoomForNode(node));
  CO_TRY(context_.table.vetNewName(node));
  CO_TRY_ASSIGN(const bool registered, co_await kube::nodeExists(context_.api, node));
  if (registered && !isItsKubelet) {
    co_return fail(Fault::Forbidden,
                   "the cluster already has a Node named {0}, and a token cannot claim it. Run the "
                   "agent there with --kubeconfig, or run `postern node replace {0}` on the server",
                   node);
  }
  // Pods reach a Service as NAME.NAMESPACE.
  const auto parts = cut(node, ".");
  if (!parts || parts->second.contains('.')) co_return {};
  CO_TRY_ASSIGN(
      const bool service,
      co_await kube::objectExists(context_.api, fmt::format("/api/v1/namespaces/{}/services/{}",
                                                            parts->second, parts->first)));
  if (!service) co_return {};
  co_return fail(Fault::Forbidden, "{} is the name of a Service; choose another --node-name", node);
}

// No watch sees a Secret that k3s made, so it is found to be left over only when its name is
// wanted.
Task<Result<bool>> ClaimRules::isAbandoned(const store::NodeRecord& record) {
  const bool isOld = wallNow() - record.joined > context_.claimLifetime;
  if (!record.keys.empty() || !record.isUnfinished || !isOld) co_return false;
  CO_TRY_ASSIGN(const bool registered, co_await kube::nodeExists(context_.api, record.name));
  co_return !registered;
}

Result<> ClaimRules::checkRoomForNode(const std::string& node) const {
  if (context_.records.all().size() + context_.records.writesUnderWay() < context_.mostNodes)
    return {};
  auto others = context_.records.beingAdded();
  others.erase(node);
  if (context_.records.all().size() + others.size() < context_.mostNodes) return {};
  return fail(Fault::Forbidden, "the server is at its limit of {} nodes", context_.mostNodes);
}

Result<> ClaimRules::checkRoomFor(const store::NodeRecord& record) const {
  const bool isOwn = record.name == context_.table.policy().localNode;
  if (isOwn || record.state != store::NodeState::Admitted) return {};
  TRY(checkRoomForNode(record.name));
  if (!record.isQuarantined || context_.table.hasNode(record.name)) return {};
  return quarantine_.checkRoomFor(record.name);
}

Result<> ClaimRules::vetAddresses(const std::string& node, const std::vector<Ip>& addresses,
                                  bool isLocal) const {
  if (addresses.size() > kMostNodeAddresses) {
    return fail(Fault::Invalid, "a node may claim at most {} addresses", kMostNodeAddresses);
  }
  for (const Ip& address : addresses) {
    if (isLocal && std::ranges::count(context_.table.policy().serverAddresses, address) > 0)
      continue;
    TRY(context_.table.vetAddress(node, address));
  }
  return {};
}

// Nodes behind one NAT have one public address, and each must still be able to join.
void ClaimRules::dropAddressesOfOthers(const std::string& node, std::vector<Ip>& addresses) const {
  for (const Error& reason : context_.table.dropAddressesOfOthers(node, addresses)) {
    log::warning("{}; it is left out", reason.message);
  }
}

void ClaimRules::noteNode(store::NodeRecord& record) const {
  if (!context_.table.hasNode(record.name)) return;
  if (record.nodeUid.empty()) record.nodeUid = context_.table.nodeOf(record.name).uid;
  record.hadNode = true;
  record.isUnfinished = false;
}

}  // namespace postern::join
