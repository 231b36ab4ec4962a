#pragma once

#include <string>

#include "async/concurrency.h"
#include "async/helper_pool.h"
#include "auth/credentials/token.h"

namespace postern::server {

// The token of the join command that the server prints, and the file that has it.
class TemporaryToken {
 public:
  static std::string pathIn(const std::string& root) { return root + "/temporary-token"; }
  // The file keeps its token while that has half its life left, and fits the agent token and its
  // CA. Otherwise it gets a new one. Blocks.
  static Result<auth::Token> renew(const std::string& path, const auth::Token& agentToken);

  // Renews the file now and from time to time, until it is called again.
  void keepFresh(std::string path, auth::Token agentToken);

 private:
  Task<> renewForEver(std::string path, auth::Token agentToken);

  HelperPool disk_{"renewals of the temporary token", 1, 32};
  TaskSet renewing_;
};

}  // namespace postern::server
