#include "auth/reviewer.h"

#include "base/crypto.h"
#include "base/log.h"

namespace postern::auth {

Task<Result<SharedUser>> Reviewer::reviewToken(std::string_view token, const HostPort& from,
                                               std::string_view audience) {
  return tokens_.get(
      sha256(token).append(audience), [&from] { return from.text(); },
      [this, token, audience] { return askAboutToken(std::string(token), std::string(audience)); });
}

Task<Result<Verdict>> Reviewer::reviewAccess(const User& user,
                                             const kube::RequestInfo& attributes) {
  json::Object spec = accessReviewSpec(attributes);
  for (const auto& field : user.toJson("user")) spec.insert(field);
  std::string key = sha256(json::serialize(spec));
  return verdicts_.get(
      std::move(key), [&user] { return user.name; },
      [this, asked = std::move(spec)] { return askAboutAccess(asked); });
}

// A refusal is an error, and so is not kept: it looks the same when an identity provider is down.
Task<Result<SharedUser>> Reviewer::askAboutToken(std::string token, std::string audience) {
  json::Object spec{{"token", token}};
  if (!audience.empty()) spec["audiences"] = json::arrayOf({audience});
  CO_TRY_ASSIGN(const json::Value status,
                co_await statusOfReview("/apis/authentication.k8s.io/v1/tokenreviews", spec));
  if (!json::flag(status, "/authenticated")) {
    if (audience.empty()) co_return fail(Fault::Unauthenticated, "Unauthorized");
    co_return fail(Fault::Unauthenticated, "the token is not valid for the audience {}", audience);
  }
  // An authenticator that knows no audiences passes any token, and says so by listing others.
  if (!audience.empty() && std::ranges::count(json::texts(status, "/audiences"), audience) == 0) {
    co_return fail(Fault::Unauthenticated, "the token is not for the audience {}", audience);
  }
  User user = User::fromJson(json::at(status, "/user"));
  if (user.name.empty()) co_return fail(Fault::Unauthenticated, "the token's user has no name");
  user.markAuthenticated();
  co_return std::make_shared<User>(std::move(user));
}

Task<Result<Verdict>> Reviewer::askAboutAccess(json::Object spec) {
  CO_TRY_ASSIGN(
      const json::Value status,
      co_await statusOfReview("/apis/authorization.k8s.io/v1/subjectaccessreviews", spec));
  Verdict verdict{.reason = json::text(status, "/reason")};
  if (json::flag(status, "/denied")) verdict.decision = Decision::Deny;
  if (json::flag(status, "/allowed")) verdict.decision = Decision::Allow;
  verdict.tentative = !verdict.allows() && !json::text(status, "/evaluationError").empty();
  co_return verdict;
}

Task<Result<json::Value>> Reviewer::statusOfReview(std::string path, json::Object spec) {
  json::Object review{{"spec", std::move(spec)}};
  const auto reviewed = co_await api_.call("POST", std::move(path), std::move(review));
  if (reviewed) co_return json::at(*reviewed, "/status");
  const Error& error = reviewed.error();
  if (error.fault == Fault::Busy || error.fault == Fault::Unavailable) co_return fail(error);
  // A 401 or a 403 here is about Postern's user, not the caller.
  co_return error.as(Fault::Unavailable).within("Postern's review failed");
}

void Reviewer::report(metrics::Report& report) const {
  tokens_.report(report, "token");
  verdicts_.report(report, "access");
}

json::Object accessReviewSpec(const kube::RequestInfo& attributes) {
  json::Object fields{{"verb", attributes.verb}};
  if (!attributes.isResource) {
    fields["path"] = attributes.path;
    return {{"nonResourceAttributes", std::move(fields)}};
  }
  fields["group"] = attributes.group;
  fields["version"] = attributes.version;
  fields["namespace"] = attributes.inNamespace;
  fields["resource"] = attributes.resource;
  fields["subresource"] = attributes.subresource;
  fields["name"] = attributes.name;
  const auto addSelector = [&](std::string_view key, const std::string& selector) {
    if (!selector.empty()) fields[key].emplace_object()["rawSelector"] = selector;
  };
  addSelector("fieldSelector", attributes.fieldSelector);
  addSelector("labelSelector", attributes.labelSelector);
  return {{"resourceAttributes", std::move(fields)}};
}

}  // namespace postern::auth
