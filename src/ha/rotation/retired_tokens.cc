#include "ha/rotation/retired_tokens.h"

#include <algorithm>

#include "auth/credentials/identity.h"
#include "base/crypto.h"

namespace postern::rotation {
namespace {

// Not the mark that certificates carry, or whoever may write Leases could end a live token.
std::string markOfRetired(const std::string& password) {
  return auth::markOfToken("retired " + password);
}

}  // namespace

void RetiredTokens::noteChange(const auth::JoinPasswords& before,
                               const auth::JoinPasswords& after) {
  for (const std::string& password : {before.agent, before.server})
    marks.push_back(markOfRetired(password));
  for (const std::string& password : {after.agent, after.server})
    std::erase(marks, markOfRetired(password));
  if (marks.size() > kMost) marks.erase(marks.begin(), marks.end() - kMost);
}

auth::JoinPasswords RetiredTokens::replacedIn(auth::JoinPasswords passwords) const {
  for (std::string* password : {&passwords.agent, &passwords.server}) {
    if (std::ranges::count(marks, markOfRetired(*password)) > 0) *password = randomSecret();
  }
  return passwords;
}

}  // namespace postern::rotation
