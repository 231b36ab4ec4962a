// What a caller's credentials and target say.

#include "auth/bearer_token.h"
#include "auth/credentials/token.h"
#include "auth/credentials/user.h"
#include "auth/password.h"
#include "base/encoding.h"
#include "base/text.h"
#include "gateway/audit/secrets.h"
#include "gateway/shared_watches/read.h"
#include "kube/request_info.h"
#include "kube/selectors.h"
#include "kube/token_text.h"
#include "net/http/query.h"
#include "target.h"

namespace postern::fuzz {
namespace {

bool checkToken(std::string_view input) {
  std::ignore = auth::passwordIn(input);
  if (const auto bare = kube::bareToken(input); accepted(bare))
    require(http::isSafeHeaderValue(*bare));
  const auto token = auth::Token::parse(input);
  if (!accepted(token)) return false;
  require(auth::Token::parse(token->text()).value().text() == token->text());
  require(http::isSafeHeaderValue(token->authorization()));
  return true;
}

bool checkSubprotocolToken(std::string_view input) {
  if (!http::isSafeHeaderValue(input)) return false;
  http::Request request{.headers = {{"connection", "upgrade"},
                                    {"upgrade", "websocket"},
                                    {"sec-websocket-protocol", input}}};
  const auto token = auth::takeSubprotocolToken(request);
  for (const std::string_view left : splitList(request.headers.get("sec-websocket-protocol")))
    require(!left.starts_with("base64url.bearer.authorization.k8s.io."));
  return accepted(token) && !token->empty();
}

bool checkIssueTime(std::string_view input) {
  const auto issued = auth::issueTimeOf(input);
  if (issued) require(*issued > WallTime() && !trim(input).starts_with('{'));
  return issued.has_value();
}

const Target kToken("token", eachOf<checkToken, checkSubprotocolToken, checkIssueTime>,
                    {"K10" + std::string(64, 'a') + "::node:pass\n",
                     "\ufeffK10" + std::string(64, 'B') + "::abcdef.0123456789abcdef\r\n",
                     "v5.channel.k8s.io, base64url.bearer.authorization.k8s.io.YWJj",
                     "e30.eyJpYXQiOjF9.c2ln"});

bool checkPasswordHash(std::string_view input) {
  if (!auth::isCheapToVerify(input)) return false;
  const auto matches = auth::verifyPassword("password", input);
  require(!matches.value_or(false));
  return accepted(matches);
}

const Target kPasswordHash("password-hash", checkPasswordHash,
                           {"$1:00ff:4:8:1:" + std::string(86, 'A')});

bool checkUser(std::string_view input) {
  const auth::User user = auth::User::fromJson(jsonIn(input));
  require(auth::User::fromJson(reread(user.toJson())) == user);
  std::ignore = user.serviceAccount();
  if (!user.fitsInHeaders()) return false;
  http::Headers headers;
  user.addToHeaders(headers, auth::kFrontProxyHeaders);
  for (const http::Header header : headers)
    require(hasNoControls(header.name) && http::isSafeHeaderValue(header.value));
  const auth::User passed = auth::User::fromHeaders(headers, auth::kFrontProxyHeaders);
  require(passed.name == user.name && passed.uid == user.uid);
  return true;
}

const Target kUser("user", checkUser, {R"({"username": "system:serviceaccount:a:b", "uid": "1",
    "groups": ["g"], "extra": {"a.example/b": ["c"]}})"});

bool checkQuery(std::string_view input) {
  const http::Query query(input);
  if (const auto value = query.get("a")) require(query.lists("a", *value));
  const std::string escaped = percentEncode(input);
  require(http::Query(fmt::format("/?{0}={0}", escaped)).get(input) == input);
  return query.get("a").has_value();
}

bool checkRequestInfo(std::string_view input) {
  const auto parts = cut(input, " ");
  if (!parts) return false;
  const std::string logged = gateway::audit::withoutSecrets(parts->second);
  require(http::Query(logged).get("token").value_or("REDACTED") == "REDACTED");
  const auto info = kube::RequestInfo::parse(parts->first, parts->second);
  if (!accepted(info)) return false;
  for (const std::string& part : {info->group, info->version, info->inNamespace, info->resource,
                                  info->name, info->subresource}) {
    require(!part.contains('/') && part != "." && part != "..");
  }
  require(!info->connects || info->isLongRunning);
  return true;
}

const Target kRequestInfo(
    "request-info", eachOf<checkQuery, checkRequestInfo>,
    {"GET /api/v1/namespaces/a/pods/b/exec?token=c", "DELETE /apis/apps/v1/watch/deployments/",
     "GET /api/v1/nodes/a/proxy/..//%2f", "POST /healthz", "/p?a=1+2&b=%41&a&c;d=%",
     "GET /api/v1/pods?watch=1&limit=5&fieldSelector=metadata.name%3Da&labelSelector=b+in+(c)"});

// The question must not add a parameter of the caller's to what Postern asks in its own name.
bool checkSharedRead(std::string_view input) {
  namespace shared = gateway::shared_watches;
  const http::Request request{.target = fmt::format("/api/v1/services?{}", input)};
  const auto info = kube::RequestInfo::parse(request.method, request.target);
  const auto read =
      info ? shared::Read::of(request, *info, shared::sharedResources({}).value()) : std::nullopt;
  if (!read) return false;
  const http::Query asked("?" + read->question.selectors);
  require(std::ranges::count(read->question.selectors, '&') == 1);
  require(asked.get("labelSelector") == info->labelSelector);
  require(asked.get("fieldSelector") == info->fieldSelector);
  return true;
}

const Target kSharedRead("shared-read", checkSharedRead,
                         {"resourceVersion=0&limit=500&labelSelector=%21a",
                          "watch=1&resourceVersion=5&allowWatchBookmarks=true&timeoutSeconds=9"});

bool checkSelectors(std::string_view input) {
  if (kube::isLabelKey(input))
    require(kube::isLabelSelector(fmt::format("a,{}=b", input)) || input == "in" ||
            input == "notin");
  if (kube::isLabelValue(input)) require(input.size() <= 63 && hasNoControls(input));
  const auto terms = kube::parseFieldSelector(input);
  if (terms) require(terms->size() <= splitAt(input, ',').size());
  return kube::isLabelSelector(input) || terms;
}

const Target kSelectors("selectors", checkSelectors,
                        {"a.example/b", "a in (b, c),!d,e!=f,g>1,h notin ()", R"(a==b\,c,d!=\\)"});

}  // namespace
}  // namespace postern::fuzz
