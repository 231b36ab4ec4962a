#include "nodes/join/server/token_manager.h"

#include "base/crypto.h"
#include "base/log.h"
#include "base/text.h"
#include "store/record_repair.h"

namespace postern::join {
namespace {

constexpr size_t kMostTokens = 10'000;
constexpr size_t kLongestDescription = 256;
constexpr std::chrono::seconds kUsualLifetime = 24h;
constexpr std::chrono::seconds kLongestLifetime = 100 * 8760h;
// Until then, its holder is told that it has expired, and not that it is unknown.
constexpr auto kKeptAfterExpiry = 1h;

Result<> checkFields(const json::Value& request) {
  if (!request.is_object()) return fail(Fault::Invalid, "the body must be a JSON object");
  // A term that is misspelt must not give a wider token than was meant.
  for (const auto& [key, value] : request.get_object()) {
    const bool fits = key == "ttlSeconds"                     ? value.is_int64()
                      : key == "singleUse"                    ? value.is_bool()
                      : key == "node" || key == "description" ? value.is_string()
                                                              : key == "labels" || key == "taints";
    if (fits) continue;
    return fail(Fault::Invalid, "\"{}\" is not a token's field, or has the wrong type",
                printable(key, 40));
  }
  return {};
}

Result<store::BootstrapToken> tokenAskedFor(const json::Value& request) {
  TRY(checkFields(request));
  store::BootstrapToken token{.description = json::text(request, "/description"),
                              .singleUse = json::flag(request, "/singleUse"),
                              .node = lowerCase(json::text(request, "/node"))};
  TRY_ASSIGN(token.labelsAndTaints, kube::LabelsAndTaints::fromJson(request));
  if (token.description.size() > kLongestDescription) {
    return fail(Fault::Invalid, "the description is longer than {} bytes", kLongestDescription);
  }
  const auto lifetime = json::at(request, "/ttlSeconds").is_null()
                            ? kUsualLifetime
                            : std::chrono::seconds(json::number(request, "/ttlSeconds"));
  if (lifetime < 0s || lifetime > kLongestLifetime) {
    return fail(Fault::Invalid, "the ttl must be from 0 to 100 years");
  }
  if (lifetime == 0s) return token;
  const WallTime now = wallNow();
  token.created = now;
  token.expires = now + lifetime;
  return token;
}

Error usedAlready(const store::BootstrapToken& token) {
  return {
      Fault::Forbidden,
      fmt::format("the token {} is for a single use, and another machine has used it", token.name)};
}

Result<> vetTerms(const store::BootstrapToken* token, const std::string& node) {
  if (token == nullptr) return fail(Fault::Unauthenticated, "the token has just been deleted");
  if (!token->node.empty() && token->node != node) {
    return fail(Fault::Forbidden, "the token {} is for the node {}; give that --node-name",
                token->name, token->node);
  }
  if (!token->usedBy.empty() && token->usedBy != node) return fail(usedAlready(*token));
  return {};
}

}  // namespace

TokenManager::TokenManager(std::unique_ptr<store::TokenBackend> backend, Passwords& passwords,
                           const routing::Policy& policy, std::string pin, const ClockCheck& clock)
    : tokens_(std::move(backend)),
      passwords_(passwords),
      policy_(policy),
      pin_(std::move(pin)),
      clock_(clock) {}

Task<> TokenManager::deleteExpired() {
  const auto isOver = [this](const store::BootstrapToken& token) {
    return token.isPosterns && clock_.isSteady() &&
           token.hasExpiredBy(clock_.earliest() - kKeptAfterExpiry);
  };
  for (;; co_await sleepFor(1min)) {
    if (clock_.isSettled()) co_await dateBackTokens();
    std::vector<std::string> ids;
    for (const auto& [id, token] : tokens_.all()) {
      if (isOver(*token)) ids.push_back(id);
    }
    for (const std::string& id : ids) {
      const auto removed = co_await tokens_.removeIf(id, isOver);
      if (!removed) log::warning("deleting the expired token {}: {}", id, removed.error().message);
    }
  }
}

Task<> TokenManager::dateBackTokens() {
  std::vector<std::string> ids;
  for (const auto& [id, token] : tokens_.all()) {
    if (store::isDatedAhead(*token, clock_.latest())) ids.push_back(id);
  }
  const auto mend = [this](store::BootstrapToken& token) -> Task<Result<>> {
    if (token.version == 0) co_return fail(Fault::Unavailable, "it was just deleted");
    store::dateBack(token, clock_.latest());
    co_return {};
  };
  for (const std::string& id : ids) {
    const Result<> mended = co_await tokens_.update(id, mend);
    log::warning("the token {} was dated in the future; {}", id,
                 mended ? "its ttl now counts from the present" : mended.error().message);
  }
}

Task<Result<json::Value>> TokenManager::create(json::Value request) {
  CO_TRY(checkLoaded());
  CO_TRY_ASSIGN(store::BootstrapToken token, tokenAskedFor(request));
  if (!token.node.empty()) CO_TRY(policy_.vetNodeName(token.node));
  if (tokens_.all().size() >= kMostTokens) {
    co_return fail(Fault::Forbidden, "there are {} tokens already; delete some", kMostTokens);
  }
  const auto login = auth::BootstrapLogin::random();
  token.name = login.id;
  token.newSecret = login.secret;
  token.secretHash = sha256(login.secret);
  CO_TRY(co_await tokens_.update(login.id, [&](store::BootstrapToken& stored) -> Task<Result<>> {
    if (stored.version != 0) co_return fail(Fault::Busy, "its id is taken; try again");
    stored = token;
    co_return {};
  }));
  json::Object answer = token.describe();
  answer["token"] = auth::Token{pin_, "", login.text()}.text();
  co_return answer;
}

Result<json::Value> TokenManager::list() const {
  TRY(checkLoaded());
  json::Array items;
  for (const auto& [id, token] : tokens_.all()) items.push_back(token->describe());
  return json::Object{{"items", std::move(items)}};
}

Task<Result<json::Value>> TokenManager::remove(std::string id) {
  if (!auth::BootstrapLogin::isId(id)) {
    co_return fail(Fault::Invalid, "a token's id is six lower-case letters and digits");
  }
  CO_TRY_ASSIGN(const bool removed,
                co_await tokens_.removeIf(id, [](const auto&) { return true; }));
  if (!removed) co_return fail(Fault::NotFound, "there is no token with the id {}", id);
  co_return json::Object{{"id", id}};
}

Result<> TokenManager::authenticate(const auth::BootstrapLogin& login) const {
  TRY(checkLoaded());
  const auto token = tokens_.find(login.id);
  if (!secretsEqual(sha256(login.secret), token ? token->secretHash : "")) {
    return fail(Fault::Unauthenticated,
                "the token is wrong, or has been deleted; `postern token create` makes another");
  }
  if (!token->hasExpiredBy(wallNow())) return {};
  return fail(Fault::Unauthenticated, "the token {} expired at {}", login.id,
              formatTime(*token->expires));
}

Result<> TokenManager::vetUse(const std::string& id, const std::string& node) const {
  return vetTerms(tokens_.find(id).get(), node);
}

Task<Result<>> TokenManager::vetUser(std::string id, std::string password) {
  const auto token = tokens_.find(id);
  if (!token || token->usedBy.empty()) co_return {};
  CO_TRY_ASSIGN(const bool same, co_await passwords_.verify(password, token->usedWith));
  co_return same ? Result<>() : fail(usedAlready(*token));
}

Task<Result<kube::LabelsAndTaints>> TokenManager::spend(std::string id, std::string node,
                                                        std::string password,
                                                        std::string passwordHash) {
  kube::LabelsAndTaints labelsAndTaints;
  CO_TRY(co_await tokens_.update(id, [&](store::BootstrapToken& token) -> Task<Result<>> {
    CO_TRY(vetTerms(token.version != 0 ? &token : nullptr, node));
    labelsAndTaints = token.labelsAndTaints;
    if (!token.usedBy.empty()) {
      CO_TRY_ASSIGN(const bool same, co_await passwords_.verify(password, token.usedWith));
      if (!same) co_return fail(usedAlready(token));
    } else if (token.singleUse) {
      token.usedBy = node;
      token.usedWith = passwordHash;
    }
    co_return {};
  }));
  co_return labelsAndTaints;
}

Result<auth::TokenId> TokenManager::identify(std::string_view secret) const {
  const auto known = lasting_.get();
  if (secretsEqual(secret, known->agent)) return auth::TokenId::ofAgentToken(secret);
  if (secretsEqual(secret, known->server)) return auth::TokenId::ofServerToken(secret);
  const auto login = auth::BootstrapLogin::parse(secret);
  if (login && auth::endOfTemporaryToken(*login, known->agent))
    return auth::TokenId::ofTemporaryToken(known->agent, login->id);
  return fail(Fault::Unauthenticated, "the token has just been rotated");
}

auth::TokenId TokenManager::agentToken() const {
  return auth::TokenId::ofAgentToken(lasting_.get()->agent);
}

bool TokenManager::isReusable(const std::string& id) const {
  using enum auth::TokenId::Kind;
  const auto token = auth::TokenId::parse(id);
  if (!token || token->kind == User) return true;
  if (token->kind == Agent) return *token == agentToken();
  if (token->kind == Server) return *token == auth::TokenId::ofServerToken(lasting_.get()->server);
  if (token->kind == Temporary)
    return token->parent() == agentToken() && clock_.earliest() < token->expires();
  const auto stored = tokens_.find(token->value);
  if (!stored) return !tokens_.isLoaded();
  return !stored->hasExpiredBy(clock_.earliest()) && !stored->singleUse && stored->node.empty();
}

Result<std::vector<std::string>> TokenManager::allReusable(Use use) const {
  TRY(checkLoaded());
  std::vector<std::string> ids;
  if (use == Use::Joining) {
    const auto known = lasting_.get();
    ids.push_back(agentToken().text());
    if (known->server != known->agent)
      ids.push_back(auth::TokenId::ofServerToken(known->server).text());
  }
  for (const auto& [name, token] : tokens_.all()) {
    std::string id = auth::TokenId{auth::TokenId::Kind::Bootstrap, name}.text();
    if (isReusable(id) && (use == Use::Joining || !token->isNarrowed()))
      ids.push_back(std::move(id));
  }
  return ids;
}

Result<> TokenManager::checkLoaded() const {
  if (tokens_.isLoaded()) return {};
  return fail(Fault::Unavailable, "apiserver not ready");
}

}  // namespace postern::join
