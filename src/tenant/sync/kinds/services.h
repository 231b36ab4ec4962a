#pragma once

#include "tenant/sync/translation.h"

namespace postern::tenant::sync {

// A Service has the same addresses and node ports on both sides, and the host allocates them.
class Services final : public Translation {
 public:
  using Translation::Translation;

  // Keeps the reconciler away for a minute, or until `release`.
  Result<> hold(const ObjectName& name);
  void release(const ObjectName& name);
  // Removes a copy that no update could make right.
  Task<Result<>> clearAwayUnfit(Pair& pair);
  // Gives the tenant's `kubernetes` Service the address of the one that leads to the proxy.
  Task<Result<>> reconcileKubernetes();

  [[nodiscard]] bool isWanted(const ObjectName& name) const override;
  bool isOnHold(const ObjectName& name) override;
  [[nodiscard]] bool mayTakeOver(const Pair& pair) const override;
  Task<Result<bool>> settle(Pair& pair) override;
  Task<Result<>> translate(const Pair& pair, json::Value& draft) override;
  bool relax(const Pair& pair, const Error& refusal, json::Value& draft) const override;
  Task<Result<>> reflect(Pair& pair) override;

 private:
  Result<> vetLoadBalancerIp(const Pair& pair, json::Value& spec);
  Task<Result<>> removeStrayEndpoints(const Pair& pair);
  Task<Result<json::Value>> giveSpec(json::Value service, json::Value spec);

  std::map<ObjectName, Clock::time_point> heldUntil_;
};

// Gives a Service's spec the addresses and node ports of another's.
void takeAllocations(const json::Value& from, json::Value& to);

}  // namespace postern::tenant::sync
