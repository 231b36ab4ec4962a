#include "nodes/join/server/routes.h"

#include <algorithm>
#include <array>

#include "async/cross_loop.h"
#include "base/log.h"
#include "base/text.h"
#include "kube/status.h"
#include "net/http/date.h"
#include "nodes/join/protocol.h"
#include "nodes/join/server/rules.h"

namespace postern::join {
namespace {

using Answer = Task<Result<http::Response>>;

constexpr size_t kLargestBody = size_t{32} * 1024;
constexpr size_t kLargestSigningRequest = size_t{16} * 1024;
constexpr size_t kLongestPassword = 256;
constexpr std::string_view kStaticPrefix = "/static/";

auth::Route::Handler fixed(std::string text, std::string_view type = "text/plain") {
  return [body = std::move(text), type](auth::Call& /*call*/) -> Answer {
    co_return http::Response::of(200, type, body);
  };
}

// Dated, so that a node can check its clock before it trusts anything.
Answer answerPing(auth::Call& call) {
  http::Response response = http::Response::of(200, "text/plain", "pong");
  response.headers.add("date", http::formatDate(wallNow()));
  const std::string_view padding = call.request.headers.get(kPaddingHeader);
  if (!padding.empty()) {
    response.headers.add(kPaddingHeader,
                         std::string(std::min(padding.size(), kLargestPadding), 'x'));
  }
  co_return response;
}

// Nothing for a kubelet, and for a node that has only its password.
Result<std::optional<auth::TokenId>> tokenShownIn(const auth::Call& call,
                                                  const TokenManager& tokens) {
  const auth::Caller& caller = call.caller;
  if (caller.proof == auth::Caller::Proof::JoinToken && caller.bootstrapTokenId().empty()) {
    const auto [scheme, login] = cut(call.request.headers.get("authorization"), " ").value();
    return tokens.identify(equalsIgnoringCase(scheme, "basic") ? auth::passwordIn(login)
                                                               : std::string(login));
  }
  if (!caller.user->inGroup(auth::kBootstrappersGroup)) return std::nullopt;
  return auth::TokenId::ofUser(caller.user->name);
}

Result<JoinRequest> readHeaders(const auth::Call& call, const TokenManager& tokens,
                                const std::string& program, std::string_view purpose) {
  const auto header = [&](std::string_view name) {
    return call.request.headers.get(fmt::format("{}-node-{}", program, name));
  };
  const auth::Caller& caller = call.caller;
  JoinRequest joinRequest{{.purpose = purpose, .node = lowerCase(header("name"))},
                          std::string(header("password"))};
  joinRequest.bootstrapToken = caller.bootstrapTokenId();
  TRY_ASSIGN(joinRequest.token, tokenShownIn(call, tokens));
  joinRequest.from = caller.peer.address.host;
  const auth::ClientCertificate* presented = caller.peer.certificate();
  const std::string_view kubelet = presented != nullptr ? presented->kubeletOf() : "";

  // k3s's agents ask for the other two with no headers: by their kubelet's certificate or, if they
  // are old, by the token alone.
  const bool isKubelets = purpose == kKubeletServing || purpose == kKubeletClient;
  if (!isKubelets && joinRequest.node.empty() && joinRequest.password.empty()) {
    using enum auth::TokenId::Kind;
    const auto kind = joinRequest.token ? joinRequest.token->kind : User;
    const bool hasLastingToken = kind == Agent || kind == Server;
    if (kubelet.empty() && hasLastingToken) return joinRequest;
    if (kubelet.empty() && kind != User) {
      return fail(
          Fault::Invalid,
          "node name not set; an agent this old needs the agent token, not a bootstrap token");
    }
    joinRequest.node = kubelet;
  } else if (!joinRequest.node.empty() && joinRequest.password.empty()) {
    return fail(Fault::Invalid, "node password not set");
  }
  if (joinRequest.node.empty()) return fail(Fault::Invalid, "node name not set");
  if (joinRequest.password.size() > kLongestPassword) {
    return fail(Fault::Invalid, "the node password is longer than {} bytes", kLongestPassword);
  }

  const bool isNodeIdentity = caller.certificate() != nullptr && !kubelet.empty();
  if (presented != nullptr && kubelet == joinRequest.node) {
    if (wallNow() <= presented->notAfter) joinRequest.kubelet = *presented;
  } else if (isNodeIdentity) {
    return fail(Fault::Invalid, "header node name does not match auth node name");
  }
  joinRequest.isNodeIdentity = isNodeIdentity;
  joinRequest.isRecovery = call.info.path.starts_with(kRecoveryPrefix);
  joinRequest.isRenewal = joinRequest.isRecovery || call.info.path.starts_with(kRenewalPrefix);
  if (purpose == kKubeletServing) {
    const auto addresses = splitList(header("ip"));
    TRY_ASSIGN(joinRequest.addresses, parseIps({addresses.begin(), addresses.end()}));
  }
  return joinRequest;
}

Task<Result<std::vector<std::string>>> endpointsOfApi(kube::Api& api) {
  const auto endpoints = co_await api.get("/api/v1/namespaces/default/endpoints/kubernetes");
  if (!endpoints) {
    co_return endpoints.error().as(Fault::Unavailable).within("asking the API server");
  }
  std::vector<std::string> all;
  for (const json::Value& subset : json::items(*endpoints, "/subsets")) {
    const auto port = static_cast<uint16_t>(json::number(subset, "/ports/0/port"));
    for (const json::Value& address : json::items(subset, "/addresses")) {
      all.push_back(HostPort{json::text(address, "/ip"), port}.text());
    }
  }
  co_return all;
}

class JoinRoutes {
 public:
  JoinRoutes(NodeLifecycle& nodes, const routing::DialDispatcher& dispatcher)
      : nodes_(nodes), dispatcher_(dispatcher), program_(nodes.issuer.get()->program) {}

  Answer certify(std::string_view purpose, auth::Call& call) const {
    CO_TRY_ASSIGN(JoinRequest joinRequest, readHeaders(call, nodes_.tokens, program(), purpose));
    call.annotate("postern/node", printable(joinRequest.node, 253));
    CO_TRY_ASSIGN(joinRequest.signingRequest,
                  co_await http::readBody(call.request.body, kLargestSigningRequest));
    // Until then, nobody knows whether the token is held.
    if (joinRequest.node.empty()) CO_TRY(dispatcher_.checkRecordsLoaded());
    const auto pem = co_await nodes_.registrar.certify(joinRequest, dispatcher_.checkReady());
    if (pem && joinRequest.isRecovery) {
      log::info("node {} got {} by its password, from {}", joinRequest.node, purpose,
                call.caller.peer.address.text());
    }
    if (pem) co_return http::Response::text(200, *pem);
    // Anonymous callers must not fill the log, nor a machine that asks until it is let
    // in.
    if (!joinRequest.isRecovery && !isWaiting(pem.error())) {
      log::warning("no certificate for {}: {}", call.caller.peer.address.text(),
                   pem.error().message);
    }
    co_return fail(pem.error());
  }

  Answer renew(auth::Call& call) const {
    for (const std::string_view purpose : {kKubeletServing, kKubeletClient, kKubeProxyClient}) {
      if (call.argument == purpose) co_return co_await certify(purpose, call);
    }
    co_return fail(Fault::NotFound, "there is no certificate called {}",
                   printable(call.argument, 80));
  }

  Answer rehearse(auth::Call& call) const {
    // As for kube-proxy's certificate, a kubelet need send no name or password.
    CO_TRY_ASSIGN(JoinRequest joinRequest,
                  readHeaders(call, nodes_.tokens, program(), kKubeProxyClient));
    if (joinRequest.node.empty()) co_return fail(Fault::Invalid, "node name not set");
    call.annotate("postern/node", printable(joinRequest.node, 253));
    const auto addresses = splitList(call.request.headers.get(program() + "-node-ip"));
    CO_TRY_ASSIGN(joinRequest.addresses, parseIps({addresses.begin(), addresses.end()}));
    joinRequest.purpose = kKubeletServing;
    CO_TRY(dispatcher_.checkReady());
    std::string key(call.request.headers.get(kRehearsalKeyHeader));
    CO_TRY(co_await nodes_.joinJudge.rehearse(std::move(joinRequest), std::move(key)));
    co_return kube::jsonResponse(json::Object());
  }

  Answer adopt(auth::Call& call) const {
    CO_TRY_ASSIGN(const json::Value claim, co_await readKubeletsClaim(call));
    CO_TRY_ASSIGN(const std::vector<Ip> addresses, parseIps(json::texts(claim, "/addresses")));
    CO_TRY(co_await nodes_.adopter.adopt(*call.caller.certificate(), addresses));
    co_return kube::jsonResponse(json::Object());
  }

  Answer labelAndTaint(auth::Call& call) const {
    CO_TRY_ASSIGN(const json::Value claim, co_await readKubeletsClaim(call));
    CO_TRY_ASSIGN(const kube::LabelsAndTaints labelsAndTaints,
                  kube::LabelsAndTaints::fromJson(claim));
    CO_TRY(co_await nodes_.labeler.labelAndTaint(*call.caller.certificate(), labelsAndTaints));
    co_return kube::jsonResponse(json::Object());
  }

  Answer listServers(const std::optional<HostPort>& own, const Published<Servers>& servers,
                     auth::Call& /*call*/) const {
    if (own) {
      const std::vector<HostPort> serving = servers.get()->serving;
      co_return kube::jsonResponse(
          json::arrayOf(textsOf(serving.empty() ? std::vector{*own} : serving)));
    }
    CO_TRY(dispatcher_.checkReady());
    auto work = [api = nodes_.api] { return endpointsOfApi(*api); };
    CO_TRY_ASSIGN(const auto endpoints, co_await runOn(nodes_.control, std::move(work)));
    co_return kube::jsonResponse(json::arrayOf(endpoints));
  }

  Answer reportReady(auth::Call& /*call*/) const {
    constexpr std::string_view kNotReady = "runtime core not ready";
    if (dispatcher_.checkReady()) co_return http::Response::text(200, "ok");
    if (program() == "k8e") co_return http::Response::text(500, kNotReady);
    co_return fail(Fault::Unavailable, "{}", kNotReady);
  }

  Answer showAuthority(pki::Authority Issuer::* which, auth::Call& /*call*/) const {
    co_return http::Response::of(200, "text/plain", (*nodes_.issuer.get().*which).bundlePem());
  }

  [[nodiscard]] const std::string& program() const { return program_; }

 private:
  Task<Result<json::Value>> readKubeletsClaim(auth::Call& call) const {
    call.annotate("postern/node", call.caller.certificate()->kubeletOf());
    CO_TRY(dispatcher_.checkReady());
    CO_TRY_ASSIGN(const std::string body, co_await http::readBody(call.request.body, kLargestBody));
    co_return json::parse(body);
  }

  NodeLifecycle& nodes_;
  const routing::DialDispatcher& dispatcher_;
  std::string program_;
};

}  // namespace

std::vector<auth::Route> routes(NodeLifecycle& nodes, const routing::DialDispatcher& dispatcher,
                                const StockAgentSettings& stockAgentSettings,
                                const Published<Servers>& servers, StaticFiles& staticFiles) {
  using enum auth::Access;
  using std::bind_front;
  const JoinRoutes handlers(nodes, dispatcher);
  const std::string prefix = "/v1-" + handlers.program() + "/";
  const auto serverCa = bind_front(&JoinRoutes::showAuthority, handlers, &Issuer::serverCa);
  const auto listFallbacks = [&servers](auth::Call& /*call*/) -> Answer {
    co_return kube::jsonResponse(
        json::Object{{"servers", json::arrayOf(textsOf(servers.get()->all))}});
  };
  const auto certificate = [&](std::string_view name, std::string_view purpose) {
    return auth::Route{"*", fmt::format("{}{}.crt", prefix, name), Joiner,
                       bind_front(&JoinRoutes::certify, handlers, purpose)};
  };
  const auto serveStatic = [&staticFiles](auth::Call& call) {
    return staticFiles.serve(call.info.path.substr(kStaticPrefix.size()), call.caller.peer);
  };
  return {
      {"*", "/ping", Anyone, answerPing},
      {"*", "/cacerts", Anyone, serverCa},
      {"*", "/static/*", Anyone, serveStatic},
      {"*", prefix + "server-ca.crt", Joiner, serverCa},
      {"*", prefix + "client-ca.crt", Joiner,
       bind_front(&JoinRoutes::showAuthority, handlers, &Issuer::clientCa)},
      certificate(kKubeletServing, kKubeletServing),
      certificate(kKubeletClient, kKubeletClient),
      certificate(kKubeProxyClient, kKubeProxyClient),
      certificate("client-" + handlers.program() + "-controller", kControllerClient),
      {"*", prefix + "config", Joiner, fixed(stockAgentSettings.config, "application/json")},
      {"*", prefix + "apiservers", Joiner,
       bind_front(&JoinRoutes::listServers, handlers, stockAgentSettings.server,
                  std::cref(servers))},
      {"GET", std::string(kServersPath), Joiner, listFallbacks},
      {"*", prefix + "readyz", Joiner, bind_front(&JoinRoutes::reportReady, handlers)},
      {"POST", fmt::format("{}{{name}}", kRenewalPrefix), Kubelet,
       bind_front(&JoinRoutes::renew, handlers)},
      {"POST", fmt::format("{}{{name}}", kRecoveryPrefix), Anyone,
       bind_front(&JoinRoutes::renew, handlers), /*isTunnel=*/false, /*checksOwnProof=*/true},
      {"POST", std::string(kRehearsalPath), Joiner, bind_front(&JoinRoutes::rehearse, handlers)},
      {"POST", std::string(kRegisterPath), Kubelet, bind_front(&JoinRoutes::adopt, handlers)},
      {"POST", std::string(kLabelsAndTaintsPath), Kubelet,
       bind_front(&JoinRoutes::labelAndTaint, handlers)},
  };
}

}  // namespace postern::join
