#include "ha/rotation/routes.h"

#include "async/cross_loop.h"
#include "base/crypto.h"
#include "base/log.h"
#include "base/text.h"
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
using Work = Done (*)(RotationContext, Asked);

// The token may have been rotated while the request queued, or its body trickled in.
Result<> checkToken(const Asked& asked, const Secrets& secrets) {
  if (!asked.token || secretsEqual(*asked.token, secrets.passwords.server)) return {};
  return fail(Fault::Unauthenticated, "the token has been rotated");
}

Done perform(Work work, RotationContext context, Asked asked) {
  CO_TRY(checkToken(asked, context.replicator.current()));
  co_return co_await work(context, std::move(asked));
}

Done showSecrets(RotationContext context, Asked asked) {
  if (asked.token) CO_TRY(context.replicator.checkCurrent());
  CO_TRY_ASSIGN(const Secrets secrets, co_await context.replicator.read());
  co_return secrets.encode(context.program);
}

Done rotateToken(RotationContext context, Asked asked) {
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
  CO_TRY(co_await context.replicator.change([&](Secrets& secrets) -> Task<Result<>> {
    CO_TRY(checkToken(asked, secrets));
    auth::JoinPasswords& passwords = secrets.passwords;
    (json::flag(agent, "") ? passwords.agent : passwords.server) = password;
    if (passwords.agent != passwords.server) co_return {};
    co_return fail(Fault::Invalid, "the agent token and the server token must differ");
  }));
  co_return nullptr;
}

Done rotateToGiven(RotationContext context, Asked asked) {
  CO_TRY_ASSIGN(const Files given, filesIn(asked.body));
  CO_TRY(co_await context.replicator.change([&](Secrets& secrets) -> Task<Result<>> {
    co_return beginCaTransition(secrets, given, asked.force);
  }));
  co_return nullptr;
}

Done rotateToNew(RotationContext context, Asked /*asked*/) {
  CO_TRY(co_await context.replicator.change([&](Secrets& secrets) -> Task<Result<>> {
    co_return beginCaTransitionToNew(secrets, context.program);
  }));
  co_return context.authorities.status();
}

Done finishRotation(RotationContext context, Asked asked) {
  CO_TRY(co_await context.authorities.finish(asked.force));
  co_return context.authorities.status();
}

Done showRotation(RotationContext context, Asked /*asked*/) {
  co_return context.authorities.status();
}

Result<Encryption*> encryptionOf(const RotationContext& context) {
  if (context.encryption != nullptr) return context.encryption;
  return fail(Fault::Invalid, "there are no Secrets: the server runs with no --kubeconfig");
}

Done showEncryption(RotationContext context, Asked /*asked*/) {
  CO_TRY_ASSIGN(Encryption* const encryption, encryptionOf(context));
  co_return co_await encryption->status();
}

Done showOwnEncryption(RotationContext context, Asked /*asked*/) {
  CO_TRY_ASSIGN(Encryption* const encryption, encryptionOf(context));
  co_return co_await encryption->ownStatus();
}

Done configureEncryption(RotationContext context, Asked asked) {
  CO_TRY_ASSIGN(const auto request, Encryption::Request::from(asked.body));
  CO_TRY_ASSIGN(Encryption* const encryption, encryptionOf(context));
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
    if (kind != Kind::Always) CO_TRY(context.dispatcher.checkReady());
    CO_TRY_ASSIGN(const json::Value answer,
                  co_await runOn(context.dispatcher.loop(),
                                 std::bind_front(perform, work, context, std::move(asked))));
    if (call.caller.proof == auth::Caller::Proof::ServerToken &&
        (request.method != "GET" || kind == Kind::Always)) {
      log::info("the server token did {} {}, from {}", request.method, request.path(),
                call.caller.peer.address.text());
    }
    co_return answer.is_null() ? http::Response{.status = emptyStatus} : kube::jsonResponse(answer);
  }

  RotationContext context;
  Work work;
  Kind kind = Kind::WhenReady;
  int emptyStatus = 200;
};

}  // namespace

std::vector<auth::Route> routes(const RotationContext& context) {
  using enum auth::Access;
  using enum Handler::Kind;
  const std::string prefix = "/v1-" + context.program;
  const std::string rotation(kCaRotationPath);
  return {
      {"*", prefix + "/server-bootstrap", ServerToken, Handler{context, showSecrets, Always}},
      {"*", prefix + "/token", ServerToken, Handler{context, rotateToken, Put}},
      {"*", prefix + "/cert/cacerts", ServerToken, Handler{context, rotateToGiven, Put, 204}},
      {"*", prefix + "/encrypt/status", ServerToken, Handler{context, showEncryption}},
      {"*", prefix + "/encrypt/config", ServerToken, Handler{context, configureEncryption, Put}},
      {"GET", rotation, ServerToken, Handler{context, showRotation}},
      {"POST", rotation, ServerToken, Handler{context, rotateToNew}},
      {"POST", rotation + "/finish", ServerToken, Handler{context, finishRotation}},
      {"GET", std::string(kSecretsPath), Peer, Handler{context, showSecrets, Always}},
      {"GET", std::string(kEncryptionPath), Peer, Handler{context, showOwnEncryption, Always}},
  };
}

}  // namespace postern::rotation
