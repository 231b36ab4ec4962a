#pragma once

#include <map>

#include "auth/credentials/identity.h"
#include "kube/request_info.h"
#include "net/http/message.h"

namespace postern::auth {

struct Impersonation {
  User asked;
  User user;  // With the groups that this implies.
};

// A request, and what is known about it so far.
struct Call {
  // Whom the request acts as.
  [[nodiscard]] const User& user() const {
    return impersonation ? impersonation->user : *caller.user;
  }

  // Adds to the request's audit events. The key must be a literal.
  void annotate(std::string_view key, std::string_view value) {
    if (keepsAnnotations) annotations[key] = value;
  }

  http::Request& request;
  Caller caller;
  std::unique_ptr<Impersonation> impersonation;  // Null unless it was asked for, and is allowed.
  kube::RequestInfo info;
  std::string argument;  // What the route's {name} matched, decoded.
  std::vector<std::string> warnings;
  std::map<std::string_view, std::string> annotations;
  bool keepsAnnotations = false;
  bool floods = false;  // More of its user's requests are waiting in a queue.
};

}  // namespace postern::auth
