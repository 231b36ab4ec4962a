#include "api_cache/node/pod_share.h"

#include <utility>

namespace postern::api_cache {

PodShare::Claim::Claim(PodShare& share, std::string caller)
    : share_(share), caller_(std::move(caller)) {
  ++share_.requests_;
  ++share_.requestsOf_[caller_];
}

PodShare::Claim::~Claim() {
  share_.bytes_ -= bytes_;
  --share_.requests_;
  const auto own = share_.requestsOf_.find(caller_);
  if (--own->second == 0) share_.requestsOf_.erase(own);
}

bool PodShare::Claim::resize(size_t bytes) {
  if (share_.bytes_ - bytes_ + bytes > kMostBytes) return false;
  share_.bytes_ = share_.bytes_ - std::exchange(bytes_, bytes) + bytes;
  return true;
}

Result<std::shared_ptr<PodShare::Claim>> PodShare::admit(const std::string& caller) {
  const auto own = requestsOf_.find(caller);
  if (requests_ >= kMostRequests ||
      (own != requestsOf_.end() && own->second >= kMostRequestsOfCaller))
    return fail(Fault::Busy, "this node's API cache has too many open requests of pods");
  return std::make_shared<Claim>(*this, caller);
}

}  // namespace postern::api_cache
