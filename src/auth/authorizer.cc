#include "auth/authorizer.h"

#include "base/text.h"
#include "kube/status.h"

namespace postern::auth {
namespace {

Task<Result<Verdict>> askEach(const std::vector<Authorizer>& authorizers, const User& user,
                              const kube::RequestInfo& attributes) {
  Result<Verdict> undecided;
  for (const Authorizer& authorizer : authorizers) {
    auto verdict = co_await authorizer(user, attributes);
    if (verdict && verdict->decision != Decision::NoOpinion) co_return verdict;
    if (undecided && (!verdict || !verdict->reason.empty())) undecided = std::move(verdict);
  }
  co_return undecided;
}

std::string inQuotes(const std::string& text) { return json::serialize(json::Value(text)); }

std::string describeAttributes(const kube::RequestInfo& attributes) {
  if (!attributes.isResource)
    return fmt::format("{} path {}", attributes.verb, inQuotes(attributes.path));
  return fmt::format("{} resource {} in API group {} {}", attributes.verb,
                     inQuotes(attributes.resourcePath()), inQuotes(attributes.group),
                     attributes.inNamespace.empty()
                         ? "at the cluster scope"
                         : "in the namespace " + inQuotes(attributes.inNamespace));
}

}  // namespace

Authorizer unionOf(std::vector<Authorizer> authorizers) {
  return std::bind_front(askEach, std::move(authorizers));
}

Task<Result<Verdict>> allowMasters(const User& user, const kube::RequestInfo& /*attributes*/) {
  co_return user.inGroup(kMastersGroup) ? Verdict{Decision::Allow, "in system:masters"} : Verdict();
}

http::Response forbidden(const User& user, const kube::RequestInfo& attributes,
                         std::string_view reason) {
  json::Object details;
  if (!attributes.name.empty()) details["name"] = attributes.name;
  if (!attributes.group.empty()) details["group"] = attributes.group;
  std::string message;
  if (attributes.isResource) {
    details["kind"] = attributes.resource;
    message = fmt::format("{}{}{} is ", attributes.resource,
                          attributes.group.empty() ? "" : "." + attributes.group,
                          attributes.name.empty() ? "" : " " + inQuotes(attributes.name));
  }
  message += "forbidden: " + withoutMarkup(fmt::format("User {} cannot {}", inQuotes(user.name),
                                                       describeAttributes(attributes)));
  if (!reason.empty()) message += fmt::format(": {}", reason);
  return kube::statusResponse({Fault::Forbidden, message}, std::move(details));
}

}  // namespace postern::auth
