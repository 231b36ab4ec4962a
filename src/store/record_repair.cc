#include "store/record_repair.h"

#include <algorithm>

namespace postern::store {
namespace {

// Servers' clocks may differ by this much. It is also how far back kube-controller-manager dates a
// certificate, and so how far back a record's bar on them starts.
constexpr auto kClockSlack = 5min;

}  // namespace

bool isRevokedBy(const NodeRecord& record, const NodeRecord& revoked) {
  if (record.state != NodeState::Admitted) return false;
  // With no keys it is k3s's, and no administrator's decision.
  if (record.keys.empty()) return record.retiredKeys.empty();
  if (!record.passwordHash.empty() && record.passwordHash == revoked.retiredPasswordHash)
    return true;
  return std::ranges::any_of(revoked.retiredKeys, [&](const std::string& key) {
    // A key that the record has both retired and listed was let back in after its revocation.
    return record.listsKey(key) && std::ranges::count(record.retiredKeys, key) == 0;
  });
}

bool isDatedAhead(const NodeRecord& record, WallTime now) {
  return record.certifiedAfter > now ||
         std::max(record.joined, record.revokedUntil) > now + kClockSlack;
}

void dateBack(NodeRecord& record, WallTime now) {
  if (record.certifiedAfter > now) record.certifiedAfter = now - kClockSlack;
  if (record.joined > now + kClockSlack) record.joined = now;
  if (record.revokedUntil > now + kClockSlack) record.revokedUntil = now;
}

bool isDatedAhead(const BootstrapToken& token, WallTime now) {
  return token.expires && token.created && *token.created > now + kClockSlack;
}

void dateBack(BootstrapToken& token, WallTime now) {
  if (!isDatedAhead(token, now)) return;
  token.expires = now + (token.expires.value() - token.created.value());
  token.created = now;
}

}  // namespace postern::store
