#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "net/http/message.h"

namespace postern::auth {

constexpr std::string_view kAnonymousUser = "system:anonymous";
constexpr std::string_view kAuthenticatedGroup = "system:authenticated";
constexpr std::string_view kUnauthenticatedGroup = "system:unauthenticated";
constexpr std::string_view kMastersGroup = "system:masters";
constexpr std::string_view kNodesGroup = "system:nodes";
constexpr std::string_view kBootstrappersGroup = "system:bootstrappers";
constexpr std::string_view kNodeUserPrefix = "system:node:";
constexpr std::string_view kServiceAccountsGroup = "system:serviceaccounts";

// The headers of one way to name a user.
struct UserHeaders {
  std::string_view prefix;  // Of all four.
  std::string_view name;
  std::string_view uid;
  std::string_view group;
  std::string_view extraPrefix;
};
constexpr UserHeaders kFrontProxyHeaders{"x-remote-", "x-remote-user", "x-remote-uid",
                                         "x-remote-group", "x-remote-extra-"};
constexpr UserHeaders kImpersonationHeaders{"impersonate-", "impersonate-user", "impersonate-uid",
                                            "impersonate-group", "impersonate-extra-"};

// Kubernetes' UserInfo.
struct User {
  static User fromJson(const json::Value& info);
  static User fromHeaders(const http::Headers& headers, const UserHeaders& names);

  // `nameKey` is "username", or "user" in an access review.
  [[nodiscard]] json::Object toJson(std::string_view nameKey = "username") const;
  void addToHeaders(http::Headers& headers, const UserHeaders& names) const;
  // A control character or an outer space would name someone else in a header.
  [[nodiscard]] bool fitsInHeaders() const;

  [[nodiscard]] bool inGroup(std::string_view group) const;
  // The namespace and name, if it is a service account.
  [[nodiscard]] std::optional<std::pair<std::string_view, std::string_view>> serviceAccount() const;
  // Adds system:authenticated, where the API server would.
  void markAuthenticated();

  bool operator==(const User&) const = default;

  std::string name;
  std::string uid;
  std::vector<std::string> groups;
  std::map<std::string, std::vector<std::string>> extra;
};

using SharedUser = std::shared_ptr<const User>;

const SharedUser& anonymousUser();

}  // namespace postern::auth
