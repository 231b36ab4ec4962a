#pragma once

#include "ha/rotation/secret_replicator.h"
#include "store/records.h"

namespace postern::rotation {

// Knows who has not moved to new CAs, and drops the old ones once all have. Lives on the control
// loop. The arguments must outlive it.
class CaRotation {
 public:
  CaRotation(Keeper& keeper, const store::Records& records, const routing::RoutingTable& table)
      : keeper_(keeper), records_(records), table_(table) {}

  // Never ends.
  Task<> finishInTime();
  Task<Result<>> finish(bool force);
  [[nodiscard]] json::Object status() const;

 private:
  [[nodiscard]] json::Array stragglers(const Secrets& secrets) const;

  Keeper& keeper_;
  const store::Records& records_;
  const routing::RoutingTable& table_;
};

}  // namespace postern::rotation
