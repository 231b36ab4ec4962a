#pragma once

#include "store/backend.h"

namespace postern::store {

struct Deferral {
  // Many may write Leases who may not write Secrets, so each is signed. Every server has these
  // keys: one, or while the client CA is being rotated, the old and then the new.
  std::function<std::vector<std::string>()> signingKeys;
  // Whether two hashes, a claim's and a Secret's, are known to be of one password.
  std::function<Task<Result<bool>>(std::string claimed, std::string stored)> haveSamePassword;
};

// Node records in Secrets, but in a Lease for as long as the Secret cannot be written. The Lease
// is then the record. docs/reference/joining.md has the rules.
std::unique_ptr<NodeBackend> openSecretsOrLeases(kube::Api& api, const std::string& program,
                                                 Deferral deferral);

// The end of a claim whose Secret has turned out to be someone else's.
Error passwordDiffers(const std::string& node);
// Logs how an attempt to move a claim into its Secret went, and makes an Event of it.
Task<> reportSettlement(kube::Api& api, std::string node, Result<> outcome);

constexpr Duration kSettleInterval = 5s;

}  // namespace postern::store
