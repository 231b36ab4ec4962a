#include "gateway/tls_bootstrap.h"

#include "base/encoding.h"
#include "net/http/query.h"

namespace postern::gateway {
namespace {

// A kubelet's is about a kilobyte.
constexpr size_t kLargestSigningRequestObject = size_t{64} * 1024;

}  // namespace

bool isTlsBootstrap(const auth::Call& call) {
  const kube::RequestInfo& info = call.info;
  return info.resource == "certificatesigningrequests" && info.group == "certificates.k8s.io" &&
         info.subresource.empty() && (info.verb == "create" || info.verb == "patch") &&
         call.user().inGroup(auth::kBootstrappersGroup) &&
         http::Query(call.request.target).get("dryRun") != "All";
}

// A dry run has the API server say how it reads the body, so no encoding can show Postern one name
// and the signer another. It also keeps out of the waiting room whoever may not ask at all.
Task<Result<http::Response>> forwardTlsBootstrap(auth::Call& call, const Forwarder& forwarder,
                                                 const VetTlsBootstrap& vet) {
  if (call.info.verb != "create") {
    co_return fail(Fault::Forbidden,
                   "a bootstrap token may create a CertificateSigningRequest, but not patch one");
  }
  http::Request& request = call.request;
  CO_TRY_ASSIGN(const std::string body,
                co_await http::readBody(request.body, kLargestSigningRequestObject));
  const std::string type(request.headers.get("content-type"));
  request.setBody(type, body);

  http::Request dryRun = http::Request::of(request.head(), nullptr);
  dryRun.target = fmt::format("{}?dryRun=All", request.path());
  dryRun.headers.set("accept", "application/json");
  dryRun.headers.set("accept-encoding", "identity");
  dryRun.setBody(type, body);
  CO_TRY_ASSIGN(const http::Response tried, co_await forwarder.forward(call, dryRun));
  CO_TRY_ASSIGN(const std::string answer,
                co_await http::readBody(tried.body, 4 * kLargestSigningRequestObject));
  if (tried.status != 201) co_return http::Response::of(tried.status, "application/json", answer);

  CO_TRY_ASSIGN(const json::Value object, json::parse(answer));
  const std::string pem = fromBase64(json::text(object, "/spec/request")).value_or("");
  CO_TRY(co_await vet(pem, auth::TokenId::ofUser(call.user().name), call.caller.peer.address.host));
  co_return co_await forwarder.forward(call, request);
}

}  // namespace postern::gateway
