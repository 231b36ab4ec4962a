#pragma once

#include <functional>

#include "auth/credentials/user.h"
#include "kube/request_info.h"

namespace postern::auth {

enum class Decision : uint8_t { NoOpinion, Allow, Deny };

struct Verdict {
  [[nodiscard]] bool allows() const { return decision == Decision::Allow; }

  Decision decision = Decision::NoOpinion;
  std::string reason;
  bool tentative = false;  // An authorizer failed, and might have decided otherwise.
};

// Both arguments must outlive the task.
using Authorizer = std::function<Task<Result<Verdict>>(const User&, const kube::RequestInfo&)>;

// The first to allow or deny decides. An error does not stop the others, but is the outcome if
// none decides.
Authorizer unionOf(std::vector<Authorizer> authorizers);

Task<Result<Verdict>> allowMasters(const User& user, const kube::RequestInfo& attributes);

// A 403 in the API server's own words.
http::Response forbidden(const User& user, const kube::RequestInfo& attributes,
                         std::string_view reason);

}  // namespace postern::auth
