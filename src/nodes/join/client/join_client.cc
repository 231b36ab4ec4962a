#include "nodes/join/client/join_client.h"

#include "base/encoding.h"
#include "base/text.h"
#include "kube/status.h"
#include "nodes/join/protocol.h"

namespace postern::join {
namespace {

constexpr size_t kLargestAnswer = size_t{1} << 20;
constexpr Duration kTimeToAnswer = 30s;

Result<pki::Chain> chainIn(std::string_view pem) {
  auto chain = pki::parseChain(pem);
  if (!chain) return chain.error().within("the server's answer");
  return chain;
}

Task<Result<std::string>> answerTo(Task<Result<http::Response>> exchange) {
  return withTimeout(kTimeToAnswer, "waiting for the server's answer",
                     kube::bodyOfSuccess(std::move(exchange), kLargestAnswer));
}

}  // namespace

Task<Result<pki::Chain>> fetchPinnedAuthorities(Network& network, Url server,
                                                std::optional<Url> proxy, std::string pin) {
  CO_TRY_ASSIGN(tls::Context unverified, tls::Context::forClient(std::nullopt));
  http::Client client(network, {server, std::move(unverified), "", std::move(proxy)});
  const auto pem =
      co_await answerTo(client.send({.target = "/cacerts"}, http::Client::Connection::Own));
  if (!pem) co_return pem.error().within("fetching {}/cacerts", server.text());
  const auto pinned = auth::PinnedBundle::vouchedFor(*pem, pin);
  if (!pinned) co_return pinned.error().within("{}/cacerts", server.text());
  if (!pinned->empty()) co_return pinned;
  co_return fail(Fault::Unauthenticated,
                 "the CA of {} does not match the hash in the token: the token is another "
                 "cluster's, or something else answers at that address, or the CA has been rotated",
                 server.text());
}

Task<Result<pki::Chain>> JoinClient::fetchAuthorities(std::string_view kind) {
  http::Request request{.target = fmt::format("/v1-{}/{}-ca.crt", program_, kind)};
  CO_TRY_ASSIGN(const std::string pem, co_await call(std::move(request)));
  co_return chainIn(pem);
}

Task<Result<pki::Credential>> JoinClient::requestCertificate(std::string_view purpose,
                                                             const Claim& claim, pki::Key key) {
  http::Request request{.method = "POST",
                        .target = !renewalPrefix_.empty()
                                      ? fmt::format("{}{}", renewalPrefix_, purpose)
                                      : fmt::format("/v1-{}/{}.crt", program_, purpose)};
  request.headers.add(program_ + "-node-name", claim.node);
  request.headers.add(program_ + "-node-password", claim.password);
  if (!claim.addresses.empty()) {
    request.headers.add(program_ + "-node-ip", joinWith(textsOf(claim.addresses), ","));
  }
  request.setBody("application/pkcs10", key.signingRequest());
  CO_TRY_ASSIGN(const std::string pem, co_await call(std::move(request)));
  CO_TRY_ASSIGN(pki::Chain chain, chainIn(pem));
  // An old server takes no notice of our key, and sends one of its own.
  if (pem.contains("PRIVATE KEY-----")) {
    CO_TRY_ASSIGN(key, pki::Key::fromPem(pem));
  }
  // The peer has the root already.
  std::erase_if(chain, [&](const pki::Certificate& one) {
    return !one.belongsTo(key) && one.isSelfSigned();
  });
  if (chain.empty()) co_return fail(Fault::Invalid, "the server sent no certificate for our key");
  co_return pki::Credential::of(std::move(chain), std::move(key));
}

Task<Result<std::vector<HostPort>>> JoinClient::fetchServers() {
  http::Request request{.target = std::string(kServersPath)};
  CO_TRY_ASSIGN(const std::string text, co_await call(std::move(request)));
  CO_TRY_ASSIGN(const json::Value answer, json::parse(text));
  co_return hostPortsAmong(json::texts(answer, "/servers"));
}

Task<Result<>> JoinClient::registerKubelet(const std::vector<Ip>& addresses) {
  co_return co_await post(kRegisterPath,
                          json::Object{{"addresses", json::arrayOf(textsOf(addresses))}});
}

Task<Result<>> JoinClient::labelAndTaint(const kube::LabelsAndTaints& labelsAndTaints) {
  co_return co_await post(kLabelsAndTaintsPath, labelsAndTaints.toJson());
}

Task<Result<>> JoinClient::post(std::string_view path, const json::Value& body) {
  http::Request request{.method = "POST", .target = std::string(path)};
  request.setBody("application/json", json::serialize(body));
  CO_TRY(co_await call(std::move(request)));
  co_return {};
}

Task<Result<std::string>> JoinClient::call(http::Request request) {
  if (token_) request.headers.add("authorization", token_->authorization());
  return answerTo(client_.send(std::move(request)));
}

}  // namespace postern::join
