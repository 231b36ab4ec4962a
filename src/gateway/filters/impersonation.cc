#include "gateway/filters/filters.h"

namespace postern::gateway::filters {
namespace {

// Each costs an access review.
constexpr size_t kMostImpersonatedValues = 256;

// What the caller must be allowed, in the order that the API server asks.
std::vector<kube::RequestInfo> rightsToBecome(const auth::User& user) {
  std::vector<kube::RequestInfo> rights;
  const auto need = [&](std::string_view resource, std::string_view name) -> kube::RequestInfo& {
    rights.push_back({.isResource = true,
                      .verb = "impersonate",
                      .resource = std::string(resource),
                      .name = std::string(name)});
    if (resource == "userextras" || resource == "uids") {
      rights.back().group = "authentication.k8s.io";
      rights.back().version = "v1";
    }
    return rights.back();
  };
  if (const auto account = user.serviceAccount()) {
    need("serviceaccounts", account->second).inNamespace = account->first;
  } else {
    need("users", user.name);
  }
  for (const std::string& group : user.groups) need("groups", group);
  for (const auto& [key, values] : user.extra) {
    for (const std::string& value : values) need("userextras", value).subresource = key;
  }
  if (!user.uid.empty()) need("uids", user.uid);
  return rights;
}

void addImpliedGroups(auth::User& user) {
  if (const auto account = user.serviceAccount(); account && user.groups.empty()) {
    user.groups = {std::string(auth::kServiceAccountsGroup),
                   fmt::format("{}:{}", auth::kServiceAccountsGroup, account->first)};
  }
  if (user.name == auth::kAnonymousUser && !user.inGroup(auth::kUnauthenticatedGroup)) {
    user.groups.emplace_back(auth::kUnauthenticatedGroup);
  }
  user.markAuthenticated();
}

Answer become(auth::User wanted, const auth::Authorizer& authorizer, Exchange& exchange,
              Next next) {
  const std::vector<kube::RequestInfo> rights = rightsToBecome(wanted);
  if (rights.size() > kMostImpersonatedValues) {
    co_return co_await refuse({Fault::Invalid, fmt::format("more than {} values are impersonated",
                                                           kMostImpersonatedValues)});
  }
  const auth::User& caller = *exchange.caller.user;
  // An anonymous request is never forwarded under Postern's credentials.
  const bool eligible = exchange.caller.isKubernetesUser();
  for (const kube::RequestInfo& right : rights) {
    const auto verdict = eligible ? co_await authorizer(caller, right) : auth::Verdict();
    if (!verdict) co_return co_await refuse(verdict.error());
    if (!verdict->allows()) co_return auth::forbidden(caller, right, verdict->reason);
  }
  exchange.impersonation = std::make_unique<auth::Impersonation>(wanted, wanted);
  addImpliedGroups(exchange.impersonation->user);
  co_return co_await next(exchange);
}

}  // namespace

Answer impersonation(const auth::Authorizer& authorizer, Exchange& exchange, Next next) {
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
    return refuse({Fault::Invalid, "an impersonated value has a control character"});
  }
  if (access != auth::Access::Administrator && access != auth::Access::ApiServer) {
    return refuse({Fault::Forbidden, "a node cannot join by impersonation"});
  }
  return become(std::move(wanted), authorizer, exchange, next);
}

}  // namespace postern::gateway::filters
