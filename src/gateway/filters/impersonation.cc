#include <optional>

#include "auth/impersonation_rights.h"
#include "gateway/filters/filters.h"
#include "gateway/node_creation.h"

namespace postern::gateway::filters {
namespace {

// Each costs an access review.
constexpr size_t kMostImpersonatedValues = 256;

size_t countValues(const auth::User& user) {
  size_t count = 1 + user.groups.size() + (user.uid.empty() ? 0 : 1);
  for (const auto& [key, values] : user.extra) count += values.size();
  return count;
}

// The answer for the first right that the caller lacks, or nothing if it has them all.
Task<Result<std::optional<http::Response>>> findRefusal(const auth::ImpersonationMode& mode,
                                                        const auth::Authorizer& authorizer,
                                                        const auth::Caller& caller) {
  for (const kube::RequestInfo& right : mode.rights) {
    // An anonymous request is never forwarded under Postern's credentials.
    if (!caller.isKubernetesUser()) co_return auth::forbidden(*caller.user, right, "");
    CO_TRY_ASSIGN(const auth::Verdict verdict, co_await authorizer(*caller.user, right));
    if (!verdict.allows()) co_return auth::forbidden(*caller.user, right, verdict.reason);
  }
  co_return std::nullopt;
}

// Likewise, if no mode allows it. The answer is that for the plain verb, which every version has.
Task<Result<std::optional<http::Response>>> tryEachMode(const auth::User& wanted,
                                                        const auth::Authorizer& authorizer,
                                                        bool isCheckedAgain, Exchange& exchange) {
  const auth::Caller& caller = exchange.caller;
  const auto allow = [&](auth::ImpersonationMode& mode) {
    exchange.impersonation = std::make_unique<auth::Impersonation>(wanted, std::move(mode.user));
    return std::nullopt;
  };
  auth::ImpersonationMode plain = auth::unconstrainedMode(wanted);
  CO_TRY_ASSIGN(auto refusal, co_await findRefusal(plain, authorizer, caller));
  if (!refusal) co_return allow(plain);
  // A wildcard rule allows the constrained verbs even where the API server does not have them. So
  // they count only for a request that takes effect after it has agreed.
  if (!isCheckedAgain || exchange.route->access != auth::Access::ApiServer) co_return refusal;
  auto modes = auth::constrainedModes(*caller.user, wanted, exchange.info);
  for (auth::ImpersonationMode& mode : modes) {
    CO_TRY_ASSIGN(const auto lacking, co_await findRefusal(mode, authorizer, caller));
    if (lacking) continue;
    allow(mode);
    if (!isKubeletsCreation(exchange)) co_return std::nullopt;
    exchange.impersonation.reset();
  }
  co_return refusal;
}

Answer become(auth::User wanted, const auth::Authorizer& authorizer, bool isCheckedAgain,
              Exchange& exchange, Next next) {
  auto refusal = co_await tryEachMode(wanted, authorizer, isCheckedAgain, exchange);
  if (!refusal) co_return co_await refuse(refusal.error());
  if (*refusal) co_return **std::move(refusal);
  co_return co_await next(exchange);
}

}  // namespace

Answer impersonation(const auth::Authorizer& authorizer, bool isCheckedAgain, Exchange& exchange,
                     Next next) {
  const auth::Access access = exchange.route->access;
  const http::Headers& headers = exchange.request.headers;
  if (access == auth::Access::Anyone || !headers.hasPrefix(auth::kImpersonationHeaders.prefix)) {
    return next(exchange);
  }
  auth::User wanted = auth::User::fromHeaders(headers, auth::kImpersonationHeaders);
  if (wanted == auth::User()) return next(exchange);
  if (wanted.name.empty()) {
    return refuse({Fault::Invalid, "a group, a UID or an extra is impersonated, but no user"});
  }
  if (!wanted.fitsInHeaders()) {
    return refuse(
        {Fault::Invalid, "an impersonated value has a control character or an outer space"});
  }
  if (access != auth::Access::Administrator && access != auth::Access::ApiServer) {
    return refuse({Fault::Forbidden, "a node cannot join by impersonation"});
  }
  if (countValues(wanted) > kMostImpersonatedValues) {
    return refuse({Fault::Invalid,
                   fmt::format("more than {} values are impersonated", kMostImpersonatedValues)});
  }
  return become(std::move(wanted), authorizer, isCheckedAgain, exchange, next);
}

}  // namespace postern::gateway::filters
