// A request's head, through the gateway's filters and through the status page.

#include "base/encoding.h"
#include "base/text.h"
#include "cli/ui/site.h"
#include "gateway/filters/cors.h"
#include "gateway/filters/filters.h"
#include "gateway/identity_headers.h"
#include "net/http/http1_server.h"
#include "scripted_peer.h"
#include "target.h"

namespace postern::fuzz {
namespace {

void serveRequests(std::string_view input, const http::Handler& handler) {
  auto client = std::make_unique<ScriptedPeer>(std::vector{input});
  runFor(1, ignoringResult(http::serveHttp1(std::move(client), handler)));
}

Task<Result<>> refuseBootstrapToken(auth::BootstrapLogin /*login*/) {
  co_return fail(Fault::Unauthenticated, "there is no such token");
}

// The filters that parse something, before routes that check who reached them.
class FilteredRoutes {
 public:
  bool serve(std::string_view input, bool isFrontProxy) {
    auth::Peer peer{.address = {"192.0.2.7", 1}};
    if (isFrontProxy) peer.frontProxyUntil = WallTime::max();
    reached_ = false;
    serveRequests(input, [&](http::Request& request) { return chain_.serve(peer, request); });
    return reached_;
  }

 private:
  auth::Route routeFor(std::string path, auth::Access access) {
    return {"*", std::move(path), access, std::bind_front(&FilteredRoutes::arrive, this, access)};
  }

  Task<Result<http::Response>> arrive(auth::Access access, auth::Call& call) {
    reached_ = true;
    http::Headers& headers = call.request.headers;
    const bool mayNameUsers = call.caller.peer.frontProxyUntil > wallNow();
    require(mayNameUsers || (!call.impersonation && !call.caller.isKubernetesUser()));
    require(!call.impersonation || call.caller.user->inGroup(auth::kMastersGroup));
    if (access == auth::Access::Joiner && !mayNameUsers) {
      const auto login = cut(headers.get("authorization"), " ");
      require(login && auth::passwordIn(login->second) == "password");
    }
    // The node proxy counts on the slashes of the target as it was sent.
    if (!call.argument.empty()) require(std::ranges::count(call.request.path(), '/') >= 6);
    require(headers.all("traceparent").size() <= 1);
    gateway::dropCredentials(call.request, call.caller.peer);
    require(!headers.has("authorization") && !headers.hasPrefix("x-remote-") &&
            !headers.hasPrefix("impersonate-"));
    gateway::addIdentity(headers, call, gateway::Forwarding::FrontProxy);
    for (const http::Header header : headers)
      require(hasNoControls(header.name) && !header.value.contains('\n'));
    co_return http::Response();
  }

  std::vector<gateway::Filter> parsingFilters() {
    using namespace gateway::filters;
    return {{"audit_id", auditId},
            {"request_info", std::bind_front(requestInfo, std::ref(routes_))},
            {"trace_context", traceContext},
            {"cors", Cors::allowing({R"(//a\.example(:|$))"}).value()},
            {"deadline", std::bind_front(deadline, 1min)},
            {"authentication", std::bind_front(authentication, std::ref(authenticator_))},
            {"impersonation", std::bind_front(impersonation, std::ref(authorizer_), true)},
            {"body_limit", std::bind_front(bodyLimit, 16)},
            {"authorization", std::bind_front(authorization, std::ref(authorizer_), false)}};
  }

  bool reached_ = false;
  auth::Authenticator authenticator_{{.joinPasswords = {"password", "password"},
                                      .checkBootstrapToken = refuseBootstrapToken,
                                      .allowsAnonymous = true}};
  auth::Authorizer authorizer_ = auth::allowMasters;
  std::vector<auth::Route> routes_{
      routeFor("/join", auth::Access::Joiner),
      routeFor("/api/v1/nodes/{name}/proxy/*", auth::Access::ApiServer),
      routeFor("/*", auth::Access::ApiServer)};
  gateway::Chain chain_{parsingFilters()};
};

bool checkFilters(std::string_view input) {
  static FilteredRoutes routes;
  const bool asUnauthenticated = routes.serve(input, false);
  return routes.serve(input, true) || asUnauthenticated;
}

const Target kFilters(
    "filters", checkFilters,
    {"PUT /join?timeout=-1m HTTP/1.1\r\nAuthorization: Basic " + toBase64("node:password") +
         "\r\nOrigin: https://a.example\r\nAudit-ID: b\r\nContent-Length: 2\r\n\r\nhi",
     "GET /api/v1/nodes/a/proxy/b HTTP/1.1\r\nX-Forwarded-For: c\r\nConnection: upgrade, d\r\n"
     "Upgrade: websocket\r\nTraceparent: 00-" +
         std::string(32, 'a') + "-" + std::string(16, 'b') + "-01\r\n\r\n",
     "GET /api HTTP/1.1\r\nX-Remote-User: a\r\nX-Remote-Group: system:masters\r\n"
     "Impersonate-User: system:serviceaccount:b:c\r\nImpersonate-Extra-d%2fe: f\r\n"
     "Authorization: Bearer abcdef.0123456789abcdef\r\n\r\n"});

Task<Result<http::Response>> standInForServer(size_t& asked, http::Request request) {
  ++asked;
  const auto parts = splitAt(request.target, '/');
  require(request.target.starts_with("/postern/v1/"));
  require(parts.size() == 4 || (parts.size() == (request.method == "GET" ? 5 : 6) &&
                                parts[3] == "nodes" && isDnsName(parts[4])));
  co_return http::Response();
}

Task<Result<json::Value>> standInForDoctor(size_t& asked, std::string node) {
  ++asked;
  require(isDnsName(node));
  co_return json::Object();
}

// The word "SECRET" stands for the page's own.
Task<http::Response> browse(ui::Site& site, const size_t& asked, http::Request& request) {
  const bool knowsSecret = request.headers.get("authorization") == "SECRET";
  if (knowsSecret) request.headers.set("authorization", "Bearer " + site.secret());
  const size_t before = asked;
  http::Response response = co_await site.answer(request);
  require(asked == before || knowsSecret);
  require(response.status != 200 || request.authority.starts_with("127.0.0.1") ||
          request.authority.starts_with("localhost"));
  require(response.headers.has("content-security-policy"));
  co_return response;
}

bool checkStatusPage(std::string_view input) {
  size_t asked = 0;
  kube::Api server(std::bind_front(standInForServer, std::ref(asked)));
  ui::Site site(server, std::bind_front(standInForDoctor, std::ref(asked)));
  serveRequests(input, std::bind_front(browse, std::ref(site), std::ref(asked)));
  return asked > 0;
}

const Target kStatusPage(
    "status-page", checkStatusPage,
    {"GET /api/status HTTP/1.1\r\nHost: 127.0.0.1:1\r\nAuthorization: SECRET\r\n\r\n",
     "GET /api/nodes/a HTTP/1.1\r\nHost: localhost\r\nAuthorization: SECRET\r\n\r\n",
     "POST /api/tokens HTTP/1.1\r\nHost: localhost\r\nOrigin: http://localhost\r\n"
     "Authorization: SECRET\r\nContent-Length: 12\r\n\r\n{\"node\":\"a\"}",
     "POST /api/nodes/a/approve HTTP/1.1\r\nHost: localhost\r\nOrigin: http://localhost\r\n"
     "Sec-Fetch-Site: same-origin\r\nAuthorization: SECRET\r\nContent-Length: 82\r\n\r\n"
     "{\"fingerprint\":\"" +
         std::string(64, 'a') + "\"}"});

}  // namespace
}  // namespace postern::fuzz
