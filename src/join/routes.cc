#include "join/routes.h"

#include "base/log.h"
#include "base/text.h"
#include "io/cross_loop.h"
#include "join/rules.h"
#include "kube/status.h"

namespace postern::join {
namespace {

using Answer = Task<Result<http::Response>>;

constexpr size_t kLargestBody = size_t{16} * 1024;
constexpr size_t kLongestPassword = 256;

auth::Route::Handler fixedText(std::string text) {
  return [body = std::move(text)](auth::Call& /*call*/) -> Answer {
    co_return http::Response::text(200, body);
  };
}

Result<Application> readHeaders(const auth::Call& call, const std::string& program,
                                std::string_view purpose) {
  const auto header = [&](std::string_view name) {
    return call.request.headers.get(fmt::format("{}-node-{}", program, name));
  };
  Application application{.node = lowerCase(header("name")),
                          .purpose = purpose,
                          .password = std::string(header("password"))};

  const auth::ClientCertificate* presented = call.caller.peer.certificate();
  const std::string_view kubelet = presented != nullptr ? presented->kubeletOf() : "";
  // k3s's agents ask for kube-proxy's certificate with their kubelet's, and no headers.
  const bool byCertificateAlone = purpose == kKubeProxyClient && application.node.empty() &&
                                  application.password.empty() && !kubelet.empty();
  if (byCertificateAlone) application.node = kubelet;
  if (application.node.empty()) return fail(Fault::Invalid, "node name not set");
  if (application.password.empty() && !byCertificateAlone) {
    return fail(Fault::Invalid, "node password not set");
  }
  if (application.password.size() > kLongestPassword) {
    return fail(Fault::Invalid, "the node password is longer than {} bytes", kLongestPassword);
  }
  if (presented != nullptr && kubelet == application.node) {
    if (wallNow() <= presented->notAfter) application.kubelet = *presented;
  } else if (call.caller.proof != auth::Caller::Proof::JoinToken) {
    return fail(Fault::Invalid, "header node name does not match auth node name");
  }

  if (purpose == kKubeletServing) {
    const auto addresses = splitList(header("ip"));
    TRY_ASSIGN(application.addresses, parseIps({addresses.begin(), addresses.end()}));
  }
  return application;
}

class JoinRoutes {
 public:
  JoinRoutes(Registrar& registrar, const tunnel::Switchboard& switchboard, std::string program)
      : registrar_(registrar), switchboard_(switchboard), program_(std::move(program)) {}

  Answer certify(std::string_view purpose, auth::Call& call) const {
    CO_TRY_ASSIGN(Application application, readHeaders(call, program_, purpose));
    call.annotate("postern/node", printable(application.node, 253));
    CO_TRY(switchboard_.checkReady());
    CO_TRY_ASSIGN(application.signingRequest,
                  co_await http::readBody(call.request.body, kLargestBody));
    auto work = [&registrar = registrar_, application] { return registrar.certify(application); };
    const auto pem = co_await runOn(registrar_.loop(), std::move(work));
    if (pem) co_return http::Response::text(200, *pem);
    log::warning("no certificate for {}: {}", call.caller.peer.address.text(), pem.error().message);
    co_return fail(pem.error());
  }

  Answer adopt(auth::Call& call) const {
    call.annotate("postern/node", call.caller.certificate()->kubeletOf());
    CO_TRY(switchboard_.checkReady());
    CO_TRY_ASSIGN(const std::string body, co_await http::readBody(call.request.body, kLargestBody));
    CO_TRY_ASSIGN(const json::Value claim, json::parse(body));
    CO_TRY_ASSIGN(const std::vector<Ip> addresses, parseIps(json::texts(claim, "/addresses")));
    auto work = [&registrar = registrar_, kubelet = *call.caller.certificate(), addresses] {
      return registrar.adopt(kubelet, addresses);
    };
    CO_TRY(co_await runOn(registrar_.loop(), std::move(work)));
    co_return kube::jsonResponse(json::Object());
  }

 private:
  Registrar& registrar_;
  const tunnel::Switchboard& switchboard_;
  std::string program_;
};

}  // namespace

std::vector<auth::Route> routes(Registrar& registrar, const tunnel::Switchboard& switchboard,
                                const std::string& program) {
  using enum auth::Access;
  const JoinRoutes handlers(registrar, switchboard, program);
  const std::string prefix = "/v1-" + program + "/";
  const auto certificate = [&](std::string_view purpose) {
    return auth::Route{"POST", fmt::format("{}{}.crt", prefix, purpose), Joiner,
                       std::bind_front(&JoinRoutes::certify, handlers, purpose)};
  };
  const Issuer& issuer = registrar.issuer();
  return {
      {"GET", "/ping", Anyone, fixedText("pong")},
      {"GET", "/cacerts", Anyone, fixedText(issuer.serverCa.bundlePem())},
      {"GET", prefix + "server-ca.crt", Joiner, fixedText(issuer.serverCa.bundlePem())},
      {"GET", prefix + "client-ca.crt", Joiner, fixedText(issuer.clientCa.bundlePem())},
      certificate(kKubeletServing),
      certificate(kKubeletClient),
      certificate(kKubeProxyClient),
      {"POST", std::string(kRegisterPath), Kubelet, std::bind_front(&JoinRoutes::adopt, handlers)},
  };
}

}  // namespace postern::join
