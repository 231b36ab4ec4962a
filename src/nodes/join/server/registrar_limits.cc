// How many joins and nodes there may be. A limit on nodes is checked early, to spare the work, and
// again as a new record's write begins, when nothing can come between the count and the write.
#include <algorithm>

#include "auth/holder.h"
#include "net/pre_auth_limiter.h"
#include "nodes/join/server/registrar.h"

namespace postern::join {
namespace {

constexpr size_t kMostNodes = 50'000;
// Each costs the cluster a Node, and takes nothing but the token.
constexpr size_t kMostQuarantined = 1000;

FairShare::Holder askerOf(const auth::ClientCertificate& kubelet) {
  return {fmt::format("node {}", kubelet.kubeletOf()), auth::kReservedForNode};
}

}  // namespace

// A whole fleet has one token, so each address that shows it has a share of its own.
FairShare::Holder JoinRequest::asker() const {
  if (isNodeIdentity && kubelet) return askerOf(*kubelet);
  const auto address = Ip::parse(from);
  const std::string origin = address ? originOf(*address).text() : from;
  if (isRecovery) return {origin};
  if (bootstrapToken.empty()) return {"a join token at " + origin};
  return {fmt::format("the token {} at {}", bootstrapToken, origin)};
}

Task<Result<std::string>> Registrar::certify(JoinRequest joinRequest, Result<> readiness) {
  FairShare::Holder asker = joinRequest.asker();
  return joins_.run(std::move(asker), certifyInSlot(std::move(joinRequest), std::move(readiness)));
}

Task<Result<>> Registrar::rehearse(JoinRequest joinRequest, std::string keyFingerprint) {
  FairShare::Holder asker = joinRequest.asker();
  return joins_.run(std::move(asker),
                    rehearseInSlot(std::move(joinRequest), std::move(keyFingerprint)));
}

Task<Result<>> Registrar::adopt(auth::ClientCertificate kubelet,
                                std::optional<std::vector<Ip>> addresses) {
  return joins_.run(askerOf(kubelet), adoptInSlot(kubelet, std::move(addresses)));
}

Task<Result<>> Registrar::labelAndTaint(auth::ClientCertificate kubelet,
                                        kube::LabelsAndTaints labelsAndTaints) {
  return joins_.run(askerOf(kubelet), labelAndTaintInSlot(kubelet, std::move(labelsAndTaints)));
}

Result<> Registrar::checkRoomForNode(const std::string& node) const {
  auto others = parts_.records.beingAdded();
  others.erase(node);
  if (parts_.records.all().size() + others.size() < kMostNodes) return {};
  return fail(Fault::Forbidden, "the server is at its limit of {} nodes", kMostNodes);
}

Result<> Registrar::checkRoomInQuarantine(const std::string& node) const {
  const auto arriving = std::ranges::count_if(parts_.records.beingAdded(), [&](const auto& other) {
    return other.first != node && other.second->isQuarantined;
  });
  if (parts_.table.quarantinedCount() + static_cast<size_t>(arriving) < kMostQuarantined) return {};
  return fail(Fault::Busy, "{} nodes are in quarantine already; approve or delete some",
              kMostQuarantined);
}

Result<> Registrar::checkRoomFor(const store::NodeRecord& record) const {
  const bool isOwn = record.name == parts_.table.policy().localNode;
  if (isOwn || record.state != store::NodeState::Admitted) return {};
  TRY(checkRoomForNode(record.name));
  if (!record.isQuarantined || parts_.table.hasNode(record.name)) return {};
  return checkRoomInQuarantine(record.name);
}

}  // namespace postern::join
