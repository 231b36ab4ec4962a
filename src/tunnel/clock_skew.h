#pragma once

#include <chrono>
#include <string>

#include "base/time.h"

// How far a node's clock may be from its server's.
namespace postern::tunnel {

constexpr std::chrono::seconds kNoticeableSkew = 1min;
// Kubernetes' signer backdates a certificate by this much.
constexpr std::chrono::seconds kHarmfulSkew = 5min;

// "5m ahead of", or "2h behind".
inline std::string describeSkew(std::chrono::seconds ahead) {
  const std::chrono::seconds skew = std::chrono::abs(ahead);
  // Duration would overflow at 292 years, and a node may say anything.
  const std::string amount = skew > 100 * 8760h ? "over a century" : formatDuration(skew);
  return amount + (ahead > 0s ? " ahead of" : " behind");
}

}  // namespace postern::tunnel
