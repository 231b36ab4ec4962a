#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "auth/credentials/token_id.h"
#include "store/node_record.h"

namespace postern::join {

// A stolen machine has its token on its disk. So a revoked node's record holds that token, and a
// new name that shows it must be approved. This is an index of those holds, fed with each changed
// record.
class TokenHolds {
 public:
  // With null for a record that is gone. Says whether any hold has changed.
  bool note(const std::string& name, const store::NodeRecord* record);

  // The node whose revocation holds the token, or nothing. Whoever has the agent token can derive
  // temporary tokens, so its hold covers them.
  [[nodiscard]] std::string causeOf(const auth::TokenId& token) const;
  // By the tokens' ids.
  [[nodiscard]] const std::map<std::string, std::set<std::string>>& all() const { return causes_; }

 private:
  std::map<std::string, std::vector<std::string>> tokensOfNode_;
  std::map<std::string, std::set<std::string>> causes_;
};

// Whether the token is one of these, or is derived from one.
bool isAmong(const auth::TokenId& token, const std::vector<std::string>& ids);

}  // namespace postern::join
