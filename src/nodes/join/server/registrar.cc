#include "nodes/join/server/registrar.h"

#include <algorithm>

#include "base/encoding.h"
#include "base/log.h"
#include "base/text.h"
#include "nodes/join/server/quarantine.h"
#include "store/deferral.h"
#include "store/record_repair.h"

namespace postern::join {
namespace {

constexpr size_t kMostNodeAddresses = 16;

void admit(store::NodeRecord& record) {
  record.state = store::NodeState::Admitted;
  record.joined = wallNow();
  record.reservedKey.clear();
  record.needsApproval = record.isVacant = false;
}

bool listsFor(const store::NodeRecord& record, std::string_view purpose,
              std::string_view fingerprint) {
  return std::ranges::any_of(record.keys, [&](const store::NodeRecord::Key& key) {
    return key.purpose == purpose && key.fingerprint == fingerprint;
  });
}

// Nodes behind one NAT have one public address, and each must still be able to join.
void dropAddressesOfOthers(const routing::RoutingTable& table, const std::string& node,
                           std::vector<Ip>& addresses) {
  for (const Error& reason : table.dropAddressesOfOthers(node, addresses)) {
    log::warning("{}; it is left out", reason.message);
  }
}

Error notRecognised() {
  return {Fault::Forbidden, "no node has that name, key and password; it must join with a token"};
}

Error nameTaken(const std::string& node) {
  return {Fault::Forbidden,
          fmt::format("the name {0} is taken: another machine joined under it first, with another "
                      "node password. Choose another --node-name or, if this machine replaces that "
                      "one, run `postern node replace {0}` on the server",
                      node)};
}

}  // namespace

Registrar::Registrar(const Parts& parts) : parts_(parts) {
  parts.records.checkAdditionsWith(std::bind_front(&Registrar::checkRoomFor, this));
}

Task<Result<std::string>> Registrar::certifyInSlot(JoinRequest joinRequest, Result<> readiness) {
  const std::string& node = joinRequest.node;
  if (node.empty()) CO_TRY(checkTokenAlone(joinRequest));
  if (joinRequest.isRecovery) {
    CO_TRY(readiness);
    CO_TRY(co_await recognise(joinRequest));
  }
  const bool isOwn = !node.empty() && node == parts_.table.policy().localNode;
  bool isLocal = false;
  if (isOwn && !joinRequest.password.empty()) {
    CO_TRY_ASSIGN(isLocal, co_await parts_.passwords.verifyLocally(joinRequest.password));
  }
  const bool mayWait = isOwn && parts_.onDisk != nullptr &&
                       (isLocal || (joinRequest.password.empty() && parts_.onDisk->find(node)));
  if (!mayWait && !node.empty()) CO_TRY(readiness);

  // A node that renews has joined, and its agent must hear that it cannot have the address.
  if (!joinRequest.isRenewal && !isLocal)
    dropAddressesOfOthers(parts_.table, node, joinRequest.addresses);
  if (!node.empty()) CO_TRY(co_await vet(joinRequest, isLocal, readiness.has_value()));
  const bool hasOnlyToken =
      !node.empty() && !mayWait && !isLocal && !joinRequest.kubelet && !joinRequest.isRecovery;
  if (hasOnlyToken && mayHaveWaiters(node)) CO_TRY(co_await screen(joinRequest));
  auto issue = [issuer = parts_.issuer.get(), order = Issuer::Order(joinRequest)] {
    return issuer->issue(order);
  };
  CO_TRY_ASSIGN(const Issuer::Issued issued, co_await signing_.run(std::move(issue)));
  if (node.empty()) co_return issued.pem;

  const Entry entry{joinRequest, isLocal,
                    joinRequest.signingRequest.empty() ? "" : issued.key.fingerprint, issued.key};
  // While a claim waits on disk, the cluster's record lacks its keys.
  Result<> entered = readiness;
  if (mayWait && parts_.onDisk->find(node)) entered = fail(Fault::Unavailable, "it is on disk");
  if (entered) entered = co_await enter(parts_.records, entry);
  if (!entered && entered.error().fault == Fault::Unavailable && mayWait) {
    CO_TRY(co_await enter(*parts_.onDisk, entry));
    co_return issued.pem;
  }
  CO_TRY(entered);
  if (joinRequest.purpose == kKubeletServing && !joinRequest.isRenewal) parts_.noteAgentStart(node);
  co_return issued.pem;
}

// Anyone may ask, so one refusal serves every cause, and only the key's owner gets a password
// tried.
Task<Result<>> Registrar::recognise(const JoinRequest& joinRequest) {
  const store::SharedRecord record = parts_.records.find(joinRequest.node);
  if (!record || record->passwordHash.empty()) co_return fail(notRecognised());
  auto read = [request = joinRequest.signingRequest]() -> Result<std::string> {
    const auto key = pki::Key::fromSigningRequest(request);
    return key ? key->fingerprint() : "";
  };
  CO_TRY_ASSIGN(const std::string fingerprint,
                co_await recoveries_.run(joinRequest.asker(), recognising_.run(std::move(read))));
  if (!listsFor(*record, joinRequest.purpose, fingerprint)) co_return fail(notRecognised());
  CO_TRY_ASSIGN(const bool matches,
                co_await parts_.passwords.verify(joinRequest.password, record->passwordHash,
                                                 joinRequest.asker()));
  if (matches) co_return {};
  log::warning("someone has a key of node {}, but not its password", record->name);
  co_return fail(notRecognised());
}

Task<Result<>> Registrar::vet(const JoinRequest& joinRequest, bool isLocal, bool isReady) {
  const std::string& node = joinRequest.node;
  const Result<> named = parts_.table.policy().vetNodeName(node);
  if (!isLocal || !isDnsName(node)) CO_TRY(named);
  CO_TRY(vetAddresses(node, joinRequest.addresses, isLocal));
  if (!joinRequest.bootstrapToken.empty()) {
    CO_TRY(parts_.tokens.vetUse(joinRequest.bootstrapToken, node));
  }
  if (!needsNode(joinRequest) || parts_.api == nullptr || !isReady) co_return {};
  CO_TRY_ASSIGN(const bool registered, co_await nodeExists(node));
  if (registered) co_return {};
  co_return fail(Fault::Unauthenticated,
                 "unable to verify node identity: the cluster has no Node named {}", node);
}

// k3s's rule, for its kubelets' certificates; and no certificate alone may claim a name.
bool Registrar::needsNode(const JoinRequest& joinRequest) const {
  if (!joinRequest.isNodeIdentity) return false;
  const bool isKubelets =
      joinRequest.purpose == kKubeletServing || joinRequest.purpose == kKubeletClient;
  if (isKubelets && !joinRequest.isRenewal) return true;
  const store::SharedRecord record = parts_.records.find(joinRequest.node);
  return !joinRequest.password.empty() && (!record || record->keys.empty());
}

Task<Result<>> Registrar::enter(store::Records& records, const Entry& entry) {
  CO_TRY_ASSIGN(bool listed, co_await listKey(records, entry));
  if (listed) co_return {};
  CO_TRY(co_await applyTokenLabelsAndTaints(entry.joinRequest.node));
  CO_TRY_ASSIGN(listed, co_await listKey(records, entry));
  co_return listed ? Result<>() : fail(Fault::Busy, "its record changed meanwhile; try again");
}

Task<Result<bool>> Registrar::listKey(store::Records& records, const Entry& entry) {
  const JoinRequest& joinRequest = entry.joinRequest;
  const bool isInCluster = parts_.api != nullptr && &records == &parts_.records;
  bool listed = false;
  bool joined = false;
  bool wasAwaited = false;
  CO_TRY(
      co_await records.update(joinRequest.node, [&](store::NodeRecord& record) -> Task<Result<>> {
        CO_TRY_ASSIGN(const Entitlement entitlement, co_await judgeJoinRequest(record, entry));
        wasAwaited = !record.reservedKey.empty();
        if (entitlement != Entitlement::Holder) CO_TRY(co_await claim(record, entry, entitlement));
        // Or a node that still has a certificate for this key could make its Node first.
        listed = !isInCluster || !record.owesTokenLabelsAndTaints;
        if (!listed) co_return {};
        const bool isFirst = record.keys.empty();
        joined = joined || isFirst;
        if (isFirst) admit(record);
        // A node that comes from k3s goes on showing k3s's certificate until it has ours.
        if (isFirst && joinRequest.kubelet &&
            isCurrentClusterCertificate(*joinRequest.kubelet, record)) {
          record.addKey(keyOfKubelet(*joinRequest.kubelet));
        }
        record.addKey(entry.certified);
        noteToken(record, joinRequest);
        if (joinRequest.purpose == kKubeletServing) record.addresses = joinRequest.addresses;
        if (joinRequest.purpose == kKubeletClient) record.followsKubelet = false;
        noteNode(record);
        co_return {};
      }));
  if (joined) log::info("node {} joined", joinRequest.node);
  if (wasAwaited) co_await parts_.room.dismiss(joinRequest.node, entry.certified.fingerprint);
  co_return listed;
}

Task<Result<Registrar::Entitlement>> Registrar::judgeJoinRequest(const store::NodeRecord& record,
                                                                 const Entry& entry) {
  const JoinRequest& joinRequest = entry.joinRequest;
  const std::string& node = joinRequest.node;
  if (record.state == store::NodeState::Revoked) co_return fail(revokedError(node));
  if (joinRequest.isRecovery &&
      !listsFor(record, joinRequest.purpose, entry.certified.fingerprint)) {
    co_return fail(notRecognised());
  }
  const bool isItsKubelet = joinRequest.kubelet && judge(*joinRequest.kubelet, ifStored(record));
  if (joinRequest.password.empty()) {
    if (isItsKubelet && !isUnclaimed(record)) co_return Entitlement::Holder;
    co_return fail(Fault::Forbidden, "node {} has not joined, so it must send its password", node);
  }

  bool isFree = isUnclaimed(record) || isItsKubelet;
  if (!record.passwordHash.empty()) {
    CO_TRY_ASSIGN(const bool matches,
                  co_await parts_.passwords.verify(joinRequest.password, record.passwordHash,
                                                   joinRequest.asker()));
    if (matches) co_return Entitlement::Holder;
    CO_TRY_ASSIGN(isFree, co_await isAbandoned(record));
  }
  if (joinRequest.isRecovery) co_return fail(notRecognised());
  if (!entry.isLocal) CO_TRY(checkNotRejected(record, entry.requestKey));
  if (!isFree && parts_.admission == Admission::Auto) co_return fail(nameTaken(node));
  CO_TRY(co_await checkNotRetired(record, joinRequest));
  if (!isFree) {
    co_return fail(co_await sendToWait(
        entry, "replace",
        "another machine holds the name, by another node password, and would lose it"));
  }
  const bool isNewName = ifStored(record) == nullptr || !record.passwordHash.empty();
  if (isNewName && !entry.isLocal) CO_TRY(co_await checkNameIsFree(node, isItsKubelet));
  CO_TRY(co_await checkApproval(record, entry, isItsKubelet));
  co_return entry.isLocal || isItsKubelet ? Entitlement::Member : Entitlement::Newcomer;
}

// No watch sees a Secret that k3s made, so it is found to be left over only when its name is
// wanted.
Task<Result<bool>> Registrar::isAbandoned(const store::NodeRecord& record) {
  const bool isOld = wallNow() - record.joined > parts_.claimLifetime;
  if (!record.keys.empty() || !record.isUnfinished || !isOld) co_return false;
  CO_TRY_ASSIGN(const bool registered, co_await nodeExists(record.name));
  co_return !registered;
}

Task<Result<>> Registrar::checkNotRetired(const store::NodeRecord& record,
                                          const JoinRequest& joinRequest) {
  Result<bool> retired = false;
  if (!record.retiredPasswordHash.empty()) {
    retired = co_await parts_.passwords.verify(joinRequest.password, record.retiredPasswordHash,
                                               joinRequest.asker());
  }
  if (!retired && retired.error().fault == Fault::Busy) co_return fail(retired.error());
  if (retired.value_or(false)) {
    co_return fail(Fault::Forbidden,
                   "an administrator has ended this machine's password for node {}; to join as a "
                   "new machine, empty the agent's data directory",
                   record.name);
  }
  co_return {};
}

Task<Result<>> Registrar::claim(store::NodeRecord& record, const Entry& entry,
                                Entitlement entitlement) {
  const JoinRequest& joinRequest = entry.joinRequest;
  const std::string& password = joinRequest.password;
  const bool takesChecks = parts_.admission == Admission::Checks;
  if (entitlement == Entitlement::Newcomer && startsInQuarantine(record)) {
    if (record.version == 0) CO_TRY(checkRoomInQuarantine(record.name));
    record.isQuarantined = true;
  }
  if (entitlement == Entitlement::Member && !entry.isLocal && record.keys.empty()) {
    CO_TRY_ASSIGN(const json::Value node, co_await fetchNode(record.name));
    inheritQuarantine(record, node);
    // Its Node may have been deleted to be rid of the taint.
    record.isQuarantined |= takesChecks && node.is_null();
  }
  CO_TRY_ASSIGN(record.passwordHash, co_await parts_.passwords.hash(password, joinRequest.asker()));
  if (isUnclaimed(record)) record.isUnfinished = true;
  admit(record);
  record.joinTokens.clear();
  if (joinRequest.token) record.joinTokens = {joinRequest.token->text()};
  record.tokenLabelsAndTaints = {};
  if (!joinRequest.bootstrapToken.empty()) {
    CO_TRY_ASSIGN(record.tokenLabelsAndTaints,
                  co_await parts_.tokens.spend(joinRequest.bootstrapToken, record.name, password,
                                               record.passwordHash));
  }
  record.owesTokenLabelsAndTaints = !record.tokenLabelsAndTaints.empty() || record.isQuarantined;
  co_return {};
}

Task<Result<>> Registrar::checkNameIsFree(const std::string& node, bool isItsKubelet) {
  CO_TRY(checkRoomForNode(node));
  CO_TRY(parts_.table.vetNewName(node));
  CO_TRY_ASSIGN(const bool registered, co_await nodeExists(node));
  if (registered && !isItsKubelet) {
    co_return fail(Fault::Forbidden,
                   "the cluster already has a Node named {0}, and a token cannot claim it. Run the "
                   "agent there with --kubeconfig, or run `postern node replace {0}` on the server",
                   node);
  }
  // Pods reach a Service as NAME.NAMESPACE.
  const auto parts = cut(node, ".");
  if (!parts || parts->second.contains('.')) co_return {};
  CO_TRY_ASSIGN(const bool service, co_await exists(fmt::format("/api/v1/namespaces/{}/services/{}",
                                                                parts->second, parts->first)));
  if (!service) co_return {};
  co_return fail(Fault::Forbidden, "{} is the name of a Service; choose another --node-name", node);
}

Task<Result<>> Registrar::adoptInSlot(auth::ClientCertificate kubelet,
                                      std::optional<std::vector<Ip>> addresses) {
  const std::string node(kubelet.kubeletOf());
  CO_TRY(parts_.table.policy().vetNodeName(node));
  if (!addresses) {
    addresses = parts_.table.nodeOf(node).addresses();
    std::erase_if(*addresses, [&](const Ip& one) { return !parts_.table.vetAddress(node, one); });
    addresses->resize(std::min(addresses->size(), kMostNodeAddresses));
  }
  dropAddressesOfOthers(parts_.table, node, *addresses);
  CO_TRY(vetAddresses(node, *addresses));
  co_return co_await parts_.records.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    if (record.version == 0) CO_TRY(checkRoomForNode(node));
    if (record.keys.empty()) {
      CO_TRY_ASSIGN(const json::Value object, co_await fetchNode(node));
      if (object.is_null() && parts_.api != nullptr) {
        co_return fail(Fault::Unavailable, "the cluster has no Node named {} yet", node);
      }
      inheritQuarantine(record, object);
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
    if (!addresses->empty() || parts_.api == nullptr) record.addresses = *addresses;
    noteNode(record);
    co_return {};
  });
}

Task<Result<>> Registrar::noteRenewal(auth::ClientCertificate kubelet) {
  const std::string node(kubelet.kubeletOf());
  co_return co_await parts_.records.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    if (record.version == 0) co_return fail(Fault::Unavailable, "node {} was just deleted", node);
    CO_TRY_ASSIGN(const CertificateStatus status, judge(kubelet, &record));
    if (status == CertificateStatus::Renewed) followKubelet(record, kubelet);
    co_return {};
  });
}

Task<> Registrar::noteTunnel(store::SharedRecord known) {
  if (!known || !known->isUnfinished) co_return;
  auto finish = [this, node = known->name] { return finishClaim(node); };
  std::ignore = co_await withTimeout(1s, "it", runOn(control_, std::move(finish)));
}

Task<Result<>> Registrar::finishClaim(std::string node) {
  return parts_.records.update(std::move(node),
                               [this](store::NodeRecord& record) -> Task<Result<>> {
                                 if (record.version == 0)
                                   co_return fail(Fault::Conflict, "it was just deleted");
                                 if (record.state != store::NodeState::Admitted) co_return {};
                                 record.isUnfinished = false;
                                 noteNode(record);
                                 co_return {};
                               });
}

Task<Result<>> Registrar::labelAndTaintInSlot(auth::ClientCertificate kubelet,
                                              kube::LabelsAndTaints labelsAndTaints) {
  const std::string node(kubelet.kubeletOf());
  CO_TRY(labelsAndTaints.vetAsKubelets());
  CO_TRY(co_await parts_.records.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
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
  if (parts_.api == nullptr || labelsAndTaints.empty()) co_return {};
  if (parts_.admission != Admission::Checks || node == parts_.table.policy().localNode) {
    co_return co_await kube::labelAndTaintNode(*parts_.api, node, labelsAndTaints);
  }
  // Or this would be a way to a Node with no taint.
  CO_TRY(co_await quarantine::makeNode(*this, node, /*needsRecord=*/true));
  co_return co_await kube::labelAndTaintNode(*parts_.api, node, labelsAndTaints,
                                             kube::IfAbsent::Fail);
}

Task<Result<>> Registrar::applyTokenLabelsAndTaints(std::string node) {
  const store::SharedRecord known = parts_.records.find(node);
  if (parts_.api == nullptr || !known || !known->owesTokenLabelsAndTaints) co_return {};
  co_return co_await parts_.records.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    if (record.version == 0) co_return fail(Fault::Unavailable, "node {} was just deleted", node);
    if (!std::exchange(record.owesTokenLabelsAndTaints, false)) co_return {};
    record.hadNode = true;
    record.isUnfinished = false;
    const kube::LabelsAndTaints labelsAndTaints =
        record.tokenLabelsAndTaints.over(record.ownLabelsAndTaints);
    if (!record.isQuarantined)
      co_return co_await kube::labelAndTaintNode(*parts_.api, node, labelsAndTaints);
    co_return co_await kube::labelAndTaintNode(
        *parts_.api, node, labelsAndTaints.over(kube::LabelsAndTaints::ofQuarantine()),
        kube::IfAbsent::Make, record.approvalLabels);
  });
}

Task<Result<>> Registrar::carryOver(store::NodeRecord claim) {
  const std::string node = claim.name;
  const bool isOwn = node == parts_.table.policy().localNode;
  const bool admitted = claim.state == store::NodeState::Admitted;
  if (!vetAddresses(node, claim.addresses, isOwn)) claim.addresses.clear();
  claim.version = 0;
  claim.owesTokenLabelsAndTaints =
      !claim.tokenLabelsAndTaints.over(claim.ownLabelsAndTaints).empty();
  CO_TRY(co_await parts_.records.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    if (record.version == 0) {
      // A kubelet's certificate under the cluster's CA is as good here as it was there.
      if (admitted && !isOwn) CO_TRY(co_await checkNameIsFree(node, claim.followsKubelet));
      record = claim;
      co_return {};
    }
    for (const std::string& id : claim.heldTokens) {
      if (std::ranges::count(record.heldTokens, id) == 0) record.heldTokens.push_back(id);
    }
    if (claim.state == store::NodeState::Revoked && store::isRevokedBy(record, claim)) {
      record.reset(claim.state, wallNow());
    } else if (claim.state == store::NodeState::Revoked && record.state != claim.state) {
      log::warning("node {} is revoked on disk, but the cluster's record is newer, and stands",
                   node);
    }
    if (!admitted) co_return {};
    CO_TRY_ASSIGN(const bool same, co_await parts_.passwords.haveSamePassword(claim.passwordHash,
                                                                              record.passwordHash));
    if (!same || record.state != store::NodeState::Admitted) {
      co_return fail(store::passwordDiffers(node));
    }
    // Only the server's own node can have joined on disk after it joined in the cluster.
    if (!isOwn && !record.keys.empty()) co_return {};
    for (const auto& key : claim.keys) record.addKey(key);
    record.addresses = claim.addresses;
    co_return {};
  }));
  co_return co_await applyTokenLabelsAndTaints(node);
}

Result<> Registrar::vetAddresses(const std::string& node, const std::vector<Ip>& addresses,
                                 bool isLocal) const {
  if (addresses.size() > kMostNodeAddresses) {
    return fail(Fault::Invalid, "a node may claim at most {} addresses", kMostNodeAddresses);
  }
  for (const Ip& address : addresses) {
    if (isLocal && std::ranges::count(parts_.table.policy().serverAddresses, address) > 0) continue;
    TRY(parts_.table.vetAddress(node, address));
  }
  return {};
}

void Registrar::noteNode(store::NodeRecord& record) const {
  if (!parts_.table.hasNode(record.name)) return;
  if (record.nodeUid.empty()) record.nodeUid = parts_.table.nodeOf(record.name).uid;
  record.hadNode = true;
  record.isUnfinished = false;
}

// Not for the control plane, which no check approves.
void Registrar::inheritQuarantine(store::NodeRecord& record, const json::Value& node) const {
  const kube::Node found = kube::Node::from(node, "");
  if (found.isControlPlane || record.name == parts_.table.policy().localNode) return;
  record.isQuarantined |= found.isQuarantined;
}

Task<Result<bool>> Registrar::nodeExists(const std::string& node) {
  return exists("/api/v1/nodes/" + percentEncode(node));
}

Task<Result<json::Value>> Registrar::fetchNode(std::string node) {
  if (parts_.api == nullptr) co_return nullptr;
  const auto found = co_await parts_.api->get("/api/v1/nodes/" + percentEncode(node));
  if (found) co_return found;
  if (found.error().fault == Fault::NotFound) co_return nullptr;
  co_return found.error().as(Fault::Unavailable).within("asking the API server");
}

Task<Result<bool>> Registrar::exists(std::string path) {
  if (parts_.api == nullptr) co_return false;
  const auto found = co_await parts_.api->exists(std::move(path));
  if (!found) co_return found.error().as(Fault::Unavailable).within("asking the API server");
  co_return *found;
}

}  // namespace postern::join
