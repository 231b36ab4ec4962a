#include "nodes/join/server/join_request.h"

#include "auth/holder.h"
#include "net/pre_auth_limiter.h"

namespace postern::join {

FairShare::Holder askerOf(const auth::ClientCertificate& kubelet) {
  return {fmt::format("node {}", kubelet.kubeletOf()), auth::kReservedForNode};
}

// A whole fleet has one token, so each address that shows it has a share of its own.
FairShare::Holder JoinRequest::asker() const {
  if (isNodeIdentity && kubelet) return askerOf(*kubelet);
  const auto address = Ip::parse(from);
  const std::string origin = address ? originOf(*address).text() : from;
  if (isRecovery) return {origin};
  if (bootstrapToken.empty()) return {"a join token at " + origin};
  return {fmt::format("the token {} at {}", bootstrapToken, origin)};
}

}  // namespace postern::join
