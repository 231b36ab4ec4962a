#include "nodes/join/server/disk_claims.h"

#include <algorithm>

#include "base/log.h"
#include "store/deferral.h"
#include "store/record_repair.h"

namespace postern::join {

Task<> DiskClaims::moveAll() {
  if (context_.onDisk == nullptr) co_return;
  const auto claims = context_.onDisk->all();  // A copy, since they are removed on the way.
  for (const auto& [node, claim] : claims) {
    const Result<> moved = co_await moveClaim(claim);
    if (moved) {
      complaints_.erase(node);
    } else if (std::exchange(complaints_[node], moved.error().message) != moved.error().message) {
      co_await store::reportSettlement(*context_.api, node, moved);
    }
  }
}

Task<> DiskClaims::moveForEver() {
  for (;;) {
    co_await sleepFor(store::kSettleInterval);
    co_await moveAll();
  }
}

// An error means that it is to be tried again.
Task<Result<>> DiskClaims::moveClaim(store::SharedRecord claim) {
  const std::string& node = claim->name;
  const Result<> carried = co_await carryOver(*claim);
  if (!carried && carried.error().fault != Fault::Forbidden) co_return carried;

  // If it has only got as far as a Lease, that will be reported in its turn.
  bool isInLease = false;
  if (carried) {
    CO_TRY(co_await context_.records.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
      isInLease = record.deferredOver.has_value();
      if (record.version == 0) co_return fail(Fault::Unavailable, "its record was just deleted");
      co_return {};
    }));
  }
  const auto unchanged = [&](const auto& stored) { return stored.version == claim->version; };
  CO_TRY_ASSIGN(const bool removed, co_await context_.onDisk->removeIf(node, unchanged));
  if (removed && !isInLease && claim->state == store::NodeState::Admitted) {
    co_await store::reportSettlement(*context_.api, node, carried);
  }
  co_return {};
}

Task<Result<>> DiskClaims::carryOver(store::NodeRecord claim) {
  const std::string node = claim.name;
  const bool isOwn = node == context_.table.policy().localNode;
  const bool admitted = claim.state == store::NodeState::Admitted;
  if (!rules_.vetAddresses(node, claim.addresses, isOwn)) claim.addresses.clear();
  claim.version = 0;
  claim.owesTokenLabelsAndTaints =
      !claim.tokenLabelsAndTaints.over(claim.ownLabelsAndTaints).empty();
  CO_TRY(co_await context_.records.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    if (record.version == 0) {
      // A kubelet's certificate under the cluster's CA is as good here as it was there.
      if (admitted && !isOwn) CO_TRY(co_await rules_.checkNameIsFree(node, claim.followsKubelet));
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
    CO_TRY_ASSIGN(const bool same, co_await context_.passwords.haveSamePassword(
                                       claim.passwordHash, record.passwordHash));
    if (!same || record.state != store::NodeState::Admitted) {
      co_return fail(store::passwordDiffers(node));
    }
    // Only the server's own node can have joined on disk after it joined in the cluster.
    if (!isOwn && !record.keys.empty()) co_return {};
    for (const auto& key : claim.keys) record.addKey(key);
    record.addresses = claim.addresses;
    co_return {};
  }));
  co_return co_await labeler_.applyTokenLabelsAndTaints(node);
}

}  // namespace postern::join
