#pragma once

#include "ha/rotation/secret_replicator.h"
#include "store/records.h"

namespace postern::rotation {

// Knows who has not moved to new CAs, and drops the old ones once all have. Lives on the control
// loop. The arguments must outlive it.
class CaRotation {
 public:
  CaRotation(SecretReplicator& replicator, const store::Records& records,
             const routing::RoutingTable& table)
      : replicator_(replicator), records_(records), table_(table) {}

  // Never ends.
  Task<> finishInTime();
  Task<Result<>> finish(bool force);
  [[nodiscard]] json::Object status() const;

 private:
  [[nodiscard]] json::Array stragglers(const Secrets& secrets) const;

  SecretReplicator& replicator_;
  const store::Records& records_;
  const routing::RoutingTable& table_;
};

}  // namespace postern::rotation
