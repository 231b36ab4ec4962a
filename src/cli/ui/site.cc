#include "cli/ui/site.h"

#include <vector>

#include "async/concurrency.h"
#include "base/encoding.h"
#include "base/text.h"
#include "cli/ui/assets.h"
#include "cli/ui/invitations.h"
#include "kube/status.h"
#include "net/http/query.h"

namespace postern::ui {
namespace {

constexpr Duration kTimeForServer = 30s;
constexpr Duration kTimeForDoctor = 2min;
constexpr size_t kLargestStatus = size_t{64} << 20;  // Of a server that does not page.
constexpr int kNodesInPoll = 1000;
constexpr size_t kLargestAction = 1024;

// Trusted Types make it an error for the page's own script to turn text into markup.
constexpr std::string_view kContentPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

void addDefences(http::Headers& headers) {
  headers.set("content-security-policy", kContentPolicy);
  headers.set("x-frame-options", "DENY");
  headers.set("x-content-type-options", "nosniff");
  headers.set("cross-origin-opener-policy", "same-origin");
  headers.set("cross-origin-resource-policy", "same-origin");
  headers.set("referrer-policy", "same-origin");
  headers.set("cache-control", "no-store");
}

// Someone else's DNS name may lead to loopback too. Any port will do, as `ssh -L` may change it.
Result<> checkHost(std::string_view authority) {
  const auto parts = cut(authority, ":");
  const std::string_view host = parts ? parts->first : authority;
  if ((host == "127.0.0.1" || host == "localhost") &&
      (!parts || parseNumber<uint16_t>(parts->second))) {
    return {};
  }
  return fail(Fault::Forbidden, "the status page answers only as 127.0.0.1 or localhost");
}

Task<Result<json::Value>> bodyOf(http::Request& request) {
  CO_TRY_ASSIGN(const std::string body, co_await http::readBody(request.body, kLargestAction));
  co_return json::parse(body.empty() ? "{}" : body);
}

// To the page, 401 means that its own secret is wrong.
std::unexpected<Error> failureOfServer(const Error& error) {
  return fail(error.fault == Fault::Unauthenticated ? error.as(Fault::Forbidden) : error);
}

Task<Result<http::Response>> respondWith(Task<Result<json::Value>> asking) {
  const Result<json::Value> answer = co_await asking;
  if (!answer) co_return failureOfServer(answer.error());
  co_return kube::jsonResponse(*answer);
}

// The page names the state and the key that it showed, since either may have changed by now.
Result<std::string> actionIn(const json::Value& request, bool isForKey) {
  json::Object action;
  if (const std::string etag = json::text(request, "/ifMatch"); !etag.empty())
    action["ifMatch"] = etag;
  if (!isForKey) return json::serialize(action);
  const std::string fingerprint = json::text(request, "/fingerprint");
  if (fingerprint.size() != 64 || !fromHex(fingerprint))
    return fail(Fault::Invalid, "that needs all 64 digits of a \"fingerprint\"");
  action["fingerprint"] = fingerprint;
  return json::serialize(action);
}

std::string statusTargetFor(const http::Request& request) {
  const http::Query query(request.target);
  return fmt::format("/postern/v1/status?limit={}&continue={}&since={}", kNodesInPoll,
                     percentEncode(query.get("continue").value_or("")),
                     percentEncode(query.get("since").value_or("")));
}

std::unexpected<Error> noSuchPage() {
  return fail(Fault::NotFound, "the status page has no such route");
}

}  // namespace

Task<http::Response> Site::answer(http::Request& request) {
  Result<http::Response> routed = co_await route(request);
  http::Response response = routed ? *std::move(routed) : kube::statusResponse(routed.error());
  addDefences(response.headers);
  // Only those who have the secret may hold one of the few connections.
  response.lastOnConnection = !checkCaller(request);
  co_return response;
}

Task<Result<http::Response>> Site::route(http::Request& request) {
  CO_TRY(checkHost(request.authority));
  const std::string_view path = request.path();
  const bool isGet = request.method == "GET";
  if (!path.starts_with("/api/")) {
    const std::optional<Asset> asset = assetAt(path == "/" ? "/index.html" : path);
    if (!asset || !isGet) co_return noSuchPage();
    co_return http::Response::of(200, fmt::format("{}; charset=utf-8", asset->type), asset->text);
  }
  CO_TRY(checkCaller(request));
  if (isGet && path == "/api/status")
    co_return co_await askServer({.target = statusTargetFor(request)});
  if (isGet && path == "/api/servers")
    co_return co_await askServer({.target = "/postern/v1/peers"});

  // /api/KIND/NAME is read, and /api/KIND/NAME/ACTION posted to.
  std::vector<std::string_view> parts = splitAt(path, '/');
  const bool isPost = request.method == "POST";
  if (isPost && path == "/api/tokens") {
    CO_TRY_ASSIGN(const json::Value wishes, co_await bodyOf(request));
    co_return co_await respondWith(invite(server_, json::text(wishes, "/node")));
  }
  if (isGet ? parts.size() != 4 : !isPost || parts.size() != 5) co_return noSuchPage();
  parts.resize(5);
  if (parts[2] == "nodes") co_return co_await routeNode(request, std::string(parts[3]), parts[4]);
  if (parts[2] == "tokens") co_return co_await routeToken(request, std::string(parts[3]), parts[4]);
  co_return noSuchPage();
}

// The secret travels in a header: a browser would send a cookie to every port on loopback.
Result<> Site::checkCaller(const http::Request& request) const {
  const http::Headers& headers = request.headers;
  const bool namesOrigin = headers.has("origin") || request.method != "GET";
  if ((namesOrigin && headers.get("origin") != "http://" + request.authority) ||
      (headers.has("sec-fetch-site") && headers.get("sec-fetch-site") != "same-origin")) {
    return fail(Fault::Forbidden, "the request does not come from the status page");
  }
  if (secretsEqual(headers.get("authorization"), "Bearer " + secret_)) return {};
  return fail(Fault::Unauthenticated, "open the whole address that `postern ui` printed");
}

// Nothing of the request is passed on as it came.
Task<Result<http::Response>> Site::routeNode(http::Request& request, std::string name,
                                             std::string_view action) {
  if (!isDnsName(name))
    co_return fail(Fault::Invalid, "\"{}\" is not a node name", printable(name, 80));
  const std::string target = "/postern/v1/nodes/" + name;
  if (request.method == "GET") co_return co_await askServer({.target = target});
  CO_TRY_ASSIGN(const json::Value body, co_await bodyOf(request));
  if (action == "doctor")
    co_return co_await respondWith(withTimeout(kTimeForDoctor, "doctor", examine_(name)));
  if (action != "approve" && action != "reject" && action != "revoke") co_return noSuchPage();

  http::Request onward{.method = "POST", .target = fmt::format("{}/{}", target, action)};
  CO_TRY_ASSIGN(const std::string terms, actionIn(body, /*isForKey=*/action != "revoke"));
  onward.setBody("application/json", terms);
  co_return co_await askServer(std::move(onward));
}

Task<Result<http::Response>> Site::routeToken(http::Request& request, std::string id,
                                              std::string_view action) {
  if (request.method == "GET") co_return co_await respondWith(findInvitation(server_, id));
  if (action != "delete") co_return noSuchPage();
  CO_TRY(co_await bodyOf(request));
  co_return co_await respondWith(deleteInvitation(server_, id));
}

Task<Result<http::Response>> Site::askServer(http::Request request) {
  const Result<std::string> body =
      co_await withTimeout(kTimeForServer, "waiting for the server",
                           kube::bodyOfSuccess(server_.send(std::move(request)), kLargestStatus));
  if (body) co_return http::Response::of(200, "application/json", *body);
  co_return failureOfServer(body.error());
}

}  // namespace postern::ui
