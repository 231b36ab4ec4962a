#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>

#include "base/error.h"

namespace postern::api_cache {

// What pods may hold at once, so that they can take neither the agent's memory nor the kubelet's
// room on the channels.
class PodShare {
 public:
  static constexpr size_t kMostRequests = 1000;
  static constexpr size_t kMostRequestsOfCaller = 250;
  static constexpr size_t kMostBytes = size_t{32} << 20;

  // One open request, and the bytes that are buffered for it.
  class Claim {
   public:
    Claim(PodShare& share, std::string caller);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

    // Whether there is room for it to hold so many in all.
    [[nodiscard]] bool resize(size_t bytes);

   private:
    PodShare& share_;
    std::string caller_;
    size_t bytes_ = 0;
  };

  // The result must not outlive this.
  Result<std::shared_ptr<Claim>> admit(const std::string& caller);

 private:
  std::map<std::string, size_t> requestsOf_;
  size_t requests_ = 0;
  size_t bytes_ = 0;
};

}  // namespace postern::api_cache
