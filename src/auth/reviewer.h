#pragma once

#include "auth/authorizer.h"
#include "auth/review_cache.h"
#include "kube/api.h"

namespace postern::auth {

// Asks the API server, as Postern's own user, whose a token is and what a user may do.
class Reviewer {
 public:
  // What the reviewers of all loops share. It must outlive them.
  struct Shared {
    explicit Shared(Duration cacheLifetime) : tokens(cacheLifetime), verdicts(cacheLifetime) {}

    ReviewCache<SharedUser>::Shared tokens;
    ReviewCache<Verdict>::Shared verdicts;
  };

  Reviewer(kube::Api::Sender sender, Shared& shared)
      : api_(std::move(sender)), tokens_(shared.tokens), verdicts_(shared.verdicts) {}

  // Fault::Unauthenticated only if the API server refuses the token. `from` is the connection that
  // sent it: an address may be a whole site's. With no audience, it must be the API server's.
  Task<Result<SharedUser>> reviewToken(std::string_view token, const HostPort& from,
                                       std::string_view audience = {});
  Task<Result<Verdict>> reviewAccess(const User& user, const kube::RequestInfo& attributes);

  void report(metrics::Report& report) const;

 private:
  Task<Result<SharedUser>> askAboutToken(std::string token, std::string audience);
  Task<Result<Verdict>> askAboutAccess(json::Object spec);
  Task<Result<json::Value>> statusOfReview(std::string path, json::Object spec);

  kube::Api api_;
  ReviewCache<SharedUser> tokens_;
  ReviewCache<Verdict> verdicts_;
};

// The spec of an access review, without its user.
json::Object accessReviewSpec(const kube::RequestInfo& attributes);

}  // namespace postern::auth
