#include "ha/rotation/routes.h"

#include "async/cross_loop.h"
#include "base/log.h"
#include "ha/rotation/ca_transition.h"
#include "kube/status.h"
#include "net/http/query.h"

namespace postern::rotation {
namespace {

struct Asked {
  json::Value body;
  bool force = false;
  std::optional<std::string> token;  // The password, unless another server asks.
};

// A null value is an answer with no body.
using Done = Task<Result<json::Value>>;
using Work = Done (*)(Desks, Asked);

// The token may have been rotated while the request queued, or its body trickled in.
Result<> checkToken(const Asked& asked, const Secrets& secrets) {
  if (!asked.token || secretsEqual(*asked.token, secrets.passwords.server)) return {};
  return fail(Fault::Unauthenticated, "the token has been rotated");
}

Done perform(Work work, Desks desks, Asked asked) {
  CO_TRY(checkToken(asked, desks.keeper.current()));
  co_return co_await work(desks, std::move(asked));
}

Done showSecrets(Desks desks, Asked asked) {
  if (asked.token) CO_TRY(desks.keeper.checkCurrent());
  CO_TRY_ASSIGN(const Secrets secrets, co_await desks.keeper.read());
  co_return secrets.encode(desks.program);
}

Done rotateToken(Desks desks, Asked asked) {
  const json::Value& given = json::at(asked.body, "/newToken");
  const json::Value& agent = json::at(asked.body, "/agent");
  if (!asked.body.is_object() || !(given.is_null() || given.is_string()) ||
      !(agent.is_null() || agent.is_bool())) {
    co_return fail(
        Fault::Invalid,
        "the body must be an object, with a text for newToken and true or false for agent");
  }
  std::string password = json::text(given, "");
  if (const auto whole = auth::Token::parse(password)) password = whole->password;
  if (password.empty()) password = randomSecret();
  CO_TRY(vetPassword(password));
  CO_TRY(co_await desks.keeper.change([&](Secrets& secrets) -> Task<Result<>> {
    CO_TRY(checkToken(asked, secrets));
    auth::JoinPasswords& passwords = secrets.passwords;
    (json::flag(agent, "") ? passwords.agent : passwords.server) = password;
    if (passwords.agent != passwords.server) co_return {};
    co_return fail(Fault::Invalid, "the agent token and the server token must differ");
  }));
  co_return nullptr;
}

Done rotateToGiven(Desks desks, Asked asked) {
  CO_TRY_ASSIGN(const Files given, filesIn(asked.body));
  CO_TRY(co_await desks.keeper.change([&](Secrets& secrets) -> Task<Result<>> {
    co_return beginChangeover(secrets, given, asked.force);
  }));
  co_return nullptr;
}

Done rotateToNew(Desks desks, Asked /*asked*/) {
  CO_TRY(co_await desks.keeper.change([&](Secrets& secrets) -> Task<Result<>> {
    co_return beginChangeoverToNew(secrets, desks.program);
  }));
  co_return desks.authorities.status();
}

Done finishRotation(Desks desks, Asked asked) {
  CO_TRY(co_await desks.authorities.finish(asked.force));
  co_return desks.authorities.status();
}

Done showRotation(Desks desks, Asked /*asked*/) { co_return desks.authorities.status(); }

Result<Encryption*> encryptionOf(const Desks& desks) {
  if (desks.encryption != nullptr) return desks.encryption;
  return fail(Fault::Invalid, "there are no Secrets: the server runs with no --kubeconfig");
}

Done showEncryption(Desks desks, Asked /*asked*/) {
  CO_TRY_ASSIGN(Encryption* const encryption, encryptionOf(desks));
  co_return co_await encryption->status();
}

Done showOwnEncryption(Desks desks, Asked /*asked*/) {
  CO_TRY_ASSIGN(Encryption* const encryption, encryptionOf(desks));
  co_return co_await encryption->ownStatus();
}

Done configureEncryption(Desks desks, Asked asked) {
  CO_TRY_ASSIGN(const auto request, Encryption::Request::from(asked.body));
  CO_TRY_ASSIGN(Encryption* const encryption, encryptionOf(desks));
  CO_TRY(co_await encryption->configure(request));
  co_return nullptr;
}

http::Response wrongMethod() {
  const json::Object status{{"kind", "Status"},
                            {"apiVersion", "v1"},
                            {"metadata", json::Object()},
                            {"status", "Failure"},
                            {"message", "this route takes only PUT"},
                            {"reason", "MethodNotAllowed"},
                            {"code", 405}};
  http::Response response = http::Response::of(405, "application/json", json::serialize(status));
  response.headers.add("allow", "PUT");
  return response;
}

struct Handler {
  enum class Kind : uint8_t { Always, WhenReady, Put };

  Task<Result<http::Response>> operator()(auth::Call& call) const {
    const http::Request& request = call.request;
    const http::Query query(request.target);
    Asked asked{.force = query.lists("force", "true") || query.lists("force", "1")};
    if (call.caller.proof == auth::Caller::Proof::ServerToken) {
      const auto login = cut(request.headers.get("authorization"), " ");
      asked.token = auth::passwordIn(login ? login->second : "");
    }
    if (kind == Kind::Put) {
      if (request.method != "PUT") co_return wrongMethod();
      CO_TRY_ASSIGN(const std::string body, co_await http::readBody(request.body, kLargestPayload));
      CO_TRY_ASSIGN(asked.body, json::parse(body));
    }
    // Until then it has not heard the other servers, nor of every node.
    if (kind != Kind::Always) CO_TRY(desks.switchboard.checkReady());
    CO_TRY_ASSIGN(const json::Value answer,
                  co_await runOn(desks.switchboard.loop(),
                                 std::bind_front(perform, work, desks, std::move(asked))));
    if (call.caller.proof == auth::Caller::Proof::ServerToken &&
        (request.method != "GET" || kind == Kind::Always)) {
      log::info("the server token did {} {}, from {}", request.method, request.path(),
                call.caller.peer.address.text());
    }
    co_return answer.is_null() ? http::Response{.status = emptyStatus} : kube::jsonResponse(answer);
  }

  Desks desks;
  Work work;
  Kind kind = Kind::WhenReady;
  int emptyStatus = 200;
};

}  // namespace

std::vector<auth::Route> routes(const Desks& desks) {
  using enum auth::Access;
  using enum Handler::Kind;
  const std::string prefix = "/v1-" + desks.program;
  const std::string rotation(kCaRotationPath);
  return {
      {"*", prefix + "/server-bootstrap", ServerToken, Handler{desks, showSecrets, Always}},
      {"*", prefix + "/token", ServerToken, Handler{desks, rotateToken, Put}},
      {"*", prefix + "/cert/cacerts", ServerToken, Handler{desks, rotateToGiven, Put, 204}},
      {"*", prefix + "/encrypt/status", ServerToken, Handler{desks, showEncryption}},
      {"*", prefix + "/encrypt/config", ServerToken, Handler{desks, configureEncryption, Put}},
      {"GET", rotation, ServerToken, Handler{desks, showRotation}},
      {"POST", rotation, ServerToken, Handler{desks, rotateToNew}},
      {"POST", rotation + "/finish", ServerToken, Handler{desks, finishRotation}},
      {"GET", std::string(kSecretsPath), Peer, Handler{desks, showSecrets, Always}},
      {"GET", std::string(kEncryptionPath), Peer, Handler{desks, showOwnEncryption, Always}},
  };
}

}  // namespace postern::rotation
