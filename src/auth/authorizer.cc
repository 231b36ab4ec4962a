#include "auth/authorizer.h"

#include "base/text.h"
#include "kube/status.h"

namespace postern::auth {
namespace {

Task<Result<Verdict>> askEach(const std::vector<Authorizer>& authorizers, const User& user,
                              const kube::RequestInfo& wish) {
  Result<Verdict> undecided;
  for (const Authorizer& authorizer : authorizers) {
    auto verdict = co_await authorizer(user, wish);
    if (verdict && verdict->decision != Decision::NoOpinion) co_return verdict;
    if (undecided && (!verdict || !verdict->reason.empty())) undecided = std::move(verdict);
  }
  co_return undecided;
}

std::string inQuotes(const std::string& text) { return json::serialize(json::Value(text)); }

std::string describeWish(const kube::RequestInfo& wish) {
  if (!wish.isResource) return fmt::format("{} path {}", wish.verb, inQuotes(wish.path));
  return fmt::format("{} resource {} in API group {} {}", wish.verb, inQuotes(wish.resourcePath()),
                     inQuotes(wish.group),
                     wish.inNamespace.empty() ? "at the cluster scope"
                                              : "in the namespace " + inQuotes(wish.inNamespace));
}

}  // namespace

Authorizer unionOf(std::vector<Authorizer> authorizers) {
  return std::bind_front(askEach, std::move(authorizers));
}

Task<Result<Verdict>> allowMasters(const User& user, const kube::RequestInfo& /*wish*/) {
  co_return user.inGroup(kMastersGroup) ? Verdict{Decision::Allow, "in system:masters"} : Verdict();
}

http::Response forbidden(const User& user, const kube::RequestInfo& wish, std::string_view reason) {
  json::Object details;
  if (!wish.name.empty()) details["name"] = wish.name;
  if (!wish.group.empty()) details["group"] = wish.group;
  std::string message;
  if (wish.isResource) {
    details["kind"] = wish.resource;
    message = fmt::format("{}{}{} is ", wish.resource, wish.group.empty() ? "" : "." + wish.group,
                          wish.name.empty() ? "" : " " + inQuotes(wish.name));
  }
  message += "forbidden: " + withoutMarkup(fmt::format("User {} cannot {}", inQuotes(user.name),
                                                       describeWish(wish)));
  if (!reason.empty()) message += fmt::format(": {}", reason);
  return kube::statusResponse({Fault::Forbidden, message}, std::move(details));
}

}  // namespace postern::auth
