#pragma once

#include "async/fair_share.h"
#include "async/helper_pool.h"
#include "base/expiring_cache.h"

namespace postern::join {

// Hashes and checks node passwords, off the loop. Lives on the control loop.
class Passwords {
 public:
  // The first of `localFiles` that exists holds the password of the server's own node.
  Passwords(std::vector<std::string> localFiles, bool hasSecrets)
      : localFiles_(std::move(localFiles)), hasSecrets_(hasSecrets) {}

  // Costly ones are shared fairly among those who ask.
  Task<Result<std::string>> hash(std::string password, FairShare::Holder asker);
  Task<Result<bool>> verify(std::string password, std::string hash,
                            FairShare::Holder asker = {"the server"});
  // False if there is no such file, and an error if it holds another password.
  Task<Result<bool>> verifyLocally(std::string password);
  // False, too, if the password behind `claimed` is no longer known.
  Task<Result<bool>> haveSamePassword(std::string claimed, std::string stored);

 private:
  Task<Result<std::string>> readLocal();

  std::vector<std::string> localFiles_;
  bool hasSecrets_;
  // A fleet's agents each send theirs several times when they start.
  ExpiringCache<bool> matched_{16'384, 1h};
  // By their hashes, for claims whose Secret may yet turn up with another salt.
  ExpiringCache<std::string> claimed_{1024, 24h};
  HelperPool cheap_{"joins", 2, 4096};  // More than JoinSlots lets in at once.
  // Apart, or whoever has a token could hold every join up with weak passwords.
  FairShare costlyShare_{"costly password hashes", 64};
  HelperPool costly_{"costly password hashes", 1, 128};  // With room for those just displaced.
};

}  // namespace postern::join
