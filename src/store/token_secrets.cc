// Bootstrap tokens as Kubernetes keeps them.

#include "base/crypto.h"
#include "base/encoding.h"
#include "base/log.h"
#include "store/backend.h"
#include "store/cluster_objects.h"

namespace postern::store {
namespace {

constexpr std::string_view kTokenType = "bootstrap.kubernetes.io/token";

// Nothing, unless it is a token that may join.
std::optional<BootstrapToken> tokenIn(const std::string& id, const json::Value& secret) {
  const auto field = [&](std::string_view key) {
    return fromBase64(json::text(secret, fmt::format("/data/{}", key))).value_or("");
  };
  const std::string terms = json::text(secret, "/metadata/annotations/postern~1token");
  auto token = terms.empty() ? BootstrapToken{.isPosterns = false}
                             : BootstrapToken::decode(json::parse(terms).value_or(nullptr));
  if (!token) log::warning("token {} is refused: {}", id, token.error().message);
  if (!token || json::text(secret, "/type") != kTokenType || field("token-id") != id ||
      isBeingDeleted(secret) ||
      (!token->isNarrowed() && field("usage-bootstrap-authentication") != "true")) {
    return std::nullopt;
  }
  token->name = id;
  token->secretHash = sha256(field("token-secret"));
  token->description = field("description");
  // As in Kubernetes, a time that does not parse has passed.
  const std::string expiration = field("expiration");
  token->expires.reset();
  if (!expiration.empty()) token->expires = parseTime(expiration).value_or(WallTime());
  token->version = kube::versionOf(secret);
  return *token;
}

class TokenSecrets final : public TokenBackend {
 public:
  TokenSecrets(kube::Api& api, const std::string& program)
      : secrets_(api, kSecrets, "tokens", "bootstrap-token-", ""),
        group_("system:bootstrappers:" + program + ":default-node-token") {}

  Task<Result<std::optional<BootstrapToken>>> get(std::string name) override {
    CO_TRY_ASSIGN(const json::Value secret, co_await secrets_.get(name));
    co_return tokenIn(name, secret);
  }

  Task<Result<uint64_t>> put(BootstrapToken token) override {
    json::Object annotations{{"postern/token", json::serialize(token.encode())}};
    json::Object secret{{"metadata", json::Object{{"annotations", std::move(annotations)}}}};
    if (token.version == 0) {
      secret["metadata"].as_object()["labels"] = json::Object{{"postern/token", "true"}};
      secret["type"] = kTokenType;
      secret["stringData"] = fieldsOf(token);
    } else if (token.expires) {
      secret["data"] = json::Object{{"expiration", toBase64(formatTime(*token.expires))}};
    }
    return secrets_.put(token.name, token.version, std::move(secret));
  }

  Task<Result<>> remove(BootstrapToken token) override {
    return secrets_.remove(token.name, token.version);
  }

  Task<> follow(Observer observer) override {
    const auto report = [observer](const std::string& id, const json::Value* secret,
                                   uint64_t version) {
      observer.changed(id, secret != nullptr ? tokenIn(id, *secret) : std::nullopt, version);
    };
    return secrets_.follow("fieldSelector=type%3D" + percentEncode(kTokenType), report,
                           observer.loaded);
  }

 private:
  [[nodiscard]] json::Object fieldsOf(const BootstrapToken& token) const {
    json::Object fields{{"token-id", token.name},
                        {"token-secret", token.newSecret},
                        {"description", token.description},
                        {"auth-extra-groups", group_}};
    if (token.expires) fields["expiration"] = formatTime(*token.expires);
    // The API server would take it without holding it to its terms.
    if (token.isNarrowed()) return fields;
    fields["usage-bootstrap-authentication"] = "true";
    fields["usage-bootstrap-signing"] = "true";
    return fields;
  }

  Collection secrets_;
  std::string group_;
};

}  // namespace

std::unique_ptr<TokenBackend> openTokenSecrets(kube::Api& api, const std::string& program) {
  return std::make_unique<TokenSecrets>(api, program);
}

}  // namespace postern::store
