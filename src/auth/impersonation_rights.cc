#include "auth/impersonation_rights.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "base/text.h"

namespace postern::auth {
namespace {

constexpr std::string_view kAuthenticationGroup = "authentication.k8s.io";

std::string_view nodeNamedBy(const User& user) {
  if (!user.name.starts_with(kNodeUserPrefix)) return {};
  const std::string_view node = std::string_view(user.name).substr(kNodeUserPrefix.size());
  return isDnsName(node) ? node : std::string_view();
}

bool runsOn(const User& caller, std::string_view node) {
  const auto bound = caller.extra.find("authentication.kubernetes.io/node-name");
  return caller.serviceAccount() && bound != caller.extra.end() && bound->second.size() == 1 &&
         bound->second.front() == node;
}

// What the mode user-info refuses whatever the caller's rights.
bool hasBarredPart(const User& user) {
  return user.inGroup(kMastersGroup) || user.inGroup("") ||
         std::ranges::any_of(user.extra, [](const auto& entry) {
           const auto key = cut(entry.first, "/");
           return !key || !isDnsName(key->first) || key->second.empty() ||
                  lowerCase(key->second) != key->second || std::ranges::count(entry.second, "") > 0;
         });
}

ImpersonationMode constrain(ImpersonationMode mode, std::string_view name,
                            kube::RequestInfo request) {
  for (kube::RequestInfo& right : mode.rights) {
    right.verb = fmt::format("impersonate:{}", name);
    right.group = kAuthenticationGroup;
    right.version = "v1";
  }
  request.verb = fmt::format("impersonate-on:{}:{}", name, request.verb);
  mode.rights.insert(mode.rights.begin(), std::move(request));
  return mode;
}

}  // namespace

ImpersonationMode unconstrainedMode(const User& wanted) {
  ImpersonationMode mode{.user = wanted};
  const auto need = [&](std::string_view resource, std::string_view name) -> kube::RequestInfo& {
    kube::RequestInfo right{.isResource = true,
                            .verb = "impersonate",
                            .resource = std::string(resource),
                            .name = std::string(name)};
    if (resource == "userextras" || resource == "uids") {
      right.group = kAuthenticationGroup;
      right.version = "v1";
    }
    return mode.rights.emplace_back(std::move(right));
  };
  const auto account = wanted.serviceAccount();
  if (account) {
    need("serviceaccounts", account->second).inNamespace = account->first;
  } else {
    need("users", wanted.name);
  }
  for (const std::string& group : wanted.groups) need("groups", group);
  for (const auto& [key, values] : wanted.extra) {
    for (const std::string& value : values) need("userextras", value).subresource = key;
  }
  if (!wanted.uid.empty()) need("uids", wanted.uid);

  if (account && wanted.groups.empty()) {
    mode.user.groups = {std::string(kServiceAccountsGroup),
                        fmt::format("{}:{}", kServiceAccountsGroup, account->first)};
  }
  if (wanted.name == kAnonymousUser && !wanted.inGroup(kUnauthenticatedGroup)) {
    mode.user.groups.emplace_back(kUnauthenticatedGroup);
  }
  mode.user.markAuthenticated();
  return mode;
}

std::vector<ImpersonationMode> constrainedModes(const User& caller, const User& wanted,
                                                const kube::RequestInfo& request) {
  const std::string_view node = nodeNamedBy(wanted);
  ImpersonationMode mode = unconstrainedMode(wanted);
  if (node.empty() && !wanted.serviceAccount()) {
    if (hasBarredPart(wanted)) return {};
    return {constrain(mode, "user-info", request)};
  }
  // Kubernetes alone says what groups these have.
  if (wanted != User{.name = wanted.name}) return {};
  if (node.empty()) return {constrain(mode, "serviceaccount", request)};

  mode.user.groups = {std::string(kNodesGroup), std::string(kAuthenticatedGroup)};
  kube::RequestInfo& right = mode.rights.front();
  right.resource = "nodes";
  right.name = node;
  std::vector modes{constrain(mode, "arbitrary-node", request)};
  right.name = "*";
  if (runsOn(caller, node)) modes.push_back(constrain(mode, "associated-node", request));
  return modes;
}

}  // namespace postern::auth
