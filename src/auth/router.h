#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "auth/authenticator.h"
#include "auth/identity.h"
#include "base/json.h"
#include "http/message.h"

namespace postern::auth {

// Who may call a route.
enum class Access : uint8_t {
  Anyone,
  Joiner,         // A join token, or a kubelet's certificate.
  Kubelet,        // A kubelet's certificate.
  Administrator,  // system:masters, or whoever the API server allows the route's verb and path.
  ApiServer,      // The API server decides, as the caller. Not a join token.
};

struct Call {
  http::Request& request;
  const Caller& caller;
  std::string argument;  // What the route's {name} matched, not decoded.
};

struct Route {
  using Handler = std::function<Task<Result<http::Response>>(Call&)>;

  std::string method;  // "*" is any but CONNECT.
  std::string path;    // May have one {name} for a segment, and a last * for the rest.
  Access access;
  Handler handler;
};

// Asks the API server whether the sender of this request may do something, given as the spec of
// an access review.
using Review = std::function<Task<Result<bool>>(const Call&, json::Object)>;

// Gives each request to the first route that matches, if the caller may use it.
class Router {
 public:
  Router(std::vector<Route> routes, const Authenticator& authenticator, Review review)
      : routes_(std::move(routes)), authenticator_(authenticator), review_(std::move(review)) {}

  Task<http::Response> serve(const Peer& peer, http::Request& request) const;

 private:
  Task<Result<http::Response>> dispatch(const Peer& peer, http::Request& request) const;
  [[nodiscard]] Task<Result<>> authorize(const Route& route, const Call& call) const;
  [[nodiscard]] Task<Result<bool>> isAdministrator(const Route& route, const Call& call) const;

  std::vector<Route> routes_;
  const Authenticator& authenticator_;
  Review review_;
};

// The {name} segment, or an empty text, if the path fits the pattern.
std::optional<std::string> matchPath(std::string_view pattern, std::string_view path);

}  // namespace postern::auth
