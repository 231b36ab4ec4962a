#include "ha/rotation/retired_tokens.h"

#include <algorithm>

#include "auth/credentials/identity.h"
#include "base/crypto.h"

namespace postern::rotation {
namespace {

// Not the digest that certificates carry, or whoever may write Leases could end a live token.
std::string digestOfRetired(const std::string& password) {
  return auth::digestOfToken("retired " + password);
}

}  // namespace

void RetiredTokens::noteChange(const auth::JoinPasswords& before,
                               const auth::JoinPasswords& after) {
  for (const std::string& password : {before.agent, before.server})
    digests.push_back(digestOfRetired(password));
  for (const std::string& password : {after.agent, after.server})
    std::erase(digests, digestOfRetired(password));
  if (digests.size() > kMost) digests.erase(digests.begin(), digests.end() - kMost);
}

auth::JoinPasswords RetiredTokens::replacedIn(auth::JoinPasswords passwords) const {
  for (std::string* password : {&passwords.agent, &passwords.server}) {
    if (std::ranges::count(digests, digestOfRetired(*password)) > 0) *password = randomSecret();
  }
  return passwords;
}

}  // namespace postern::rotation
