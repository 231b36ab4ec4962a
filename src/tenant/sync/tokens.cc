#include "tenant/sync/tokens.h"

#include "base/encoding.h"
#include "base/json_edit.h"
#include "tenant/sync/metadata.h"
#include "tenant/sync/pod/lifecycle.h"
#include "tenant/sync/pod/token_secret.h"

namespace postern::tenant::sync {
namespace {

constexpr std::string_view kIssuedAt = "postern/issued-at";
constexpr std::string_view kExpiresAt = "postern/expires-at";

Task<Result<>> issueTokens(Context& context, const json::Value& pod, json::Value present) {
  const tenant::Owner owner{kube::nameOf(pod), uidOf(pod)};
  const std::string account = json::text(pod, "/spec/serviceAccountName");
  const std::string path = fmt::format("/api/v1/namespaces/{}/serviceaccounts/{}/token",
                                       owner.name.inNamespace, percentEncode(account));
  json::Object data;
  WallTime expiry = WallTime::max();
  for (auto& [key, spec] : tokensNeededBy(pod)) {
    const auto reply =
        co_await context.tenant.api().call("POST", path, json::Object{{"spec", std::move(spec)}});
    if (!reply) co_return reply.error().within("asking for its token");
    data[key] = toBase64(json::text(*reply, "/status/token"));
    const auto end = parseTime(json::text(*reply, "/status/expirationTimestamp"));
    expiry = std::min(expiry, end.value_or(wallNow() + 10min));
  }
  json::Value secret = present;
  if (secret.is_null()) secret = json::Object{{"apiVersion", "v1"}, {"kind", "Secret"}};
  json::put(secret, "/data", std::move(data));
  markTokenSecret(secret, context.names, owner);
  annotate(secret, kIssuedAt, formatTime(wallNow()));
  annotate(secret, kExpiresAt, formatTime(expiry));
  const auto written =
      co_await context.host.write(kube::kSecrets, std::move(present), std::move(secret));
  if (!written) co_return written.error().within("storing its token on the host");
  co_return {};
}

// Half of a token's life is left for the kubelet to hand its successor on.
Duration untilRefresh(const json::Value& secret, Duration longest) {
  const auto issued = parseTime(kube::annotationOf(secret, kIssuedAt));
  const auto expiry = parseTime(kube::annotationOf(secret, kExpiresAt));
  // A token that a fast clock dated in the future is not valid yet.
  if (!issued || !expiry || *issued > wallNow() + 5min) return 0s;
  const auto half = std::clamp<std::chrono::seconds>((*expiry - *issued) / 2, 1s, 24h);
  const auto age = std::clamp<std::chrono::seconds>(wallNow() - *issued, 0s, 24h);
  return std::min<Duration>(half, std::max<Duration>(longest, 1s)) - age;
}

}  // namespace

Task<Result<>> provideTokens(Context& context, const json::Value& pod) {
  const tenant::Owner owner{kube::nameOf(pod), uidOf(pod)};
  const ObjectName name = tokenSecretOf(context.names, owner);
  const auto* known = context.inventory.findOnHost({kSecretType, name});
  if (known != nullptr && known->tokensOf == owner.name) co_return {};
  if (tokensNeededBy(pod).empty()) co_return {};
  if (known == nullptr) {
    const Result<> issued = co_await issueTokens(context, pod, nullptr);
    if (issued || issued.error().fault != Fault::Conflict) co_return issued;
  }
  CO_TRY_ASSIGN(const json::Value present, co_await context.host.read(kube::kSecrets, name));
  if (present.is_null()) co_return co_await issueTokens(context, pod, nullptr);
  if (podOfTokenSecret(present) == owner) co_return {};
  co_return context.collision(pod, "another Secret has the name that its tokens need on the host");
}

Task<Result<>> reconcileTokens(Context& context, ObjectName secret) {
  if (context.inventory.findOnHost({kSecretType, secret}) == nullptr) co_return {};
  CO_TRY_ASSIGN(json::Value present, co_await context.host.read(kube::kSecrets, secret));
  const tenant::Owner owner = podOfTokenSecret(present);
  if (owner.name.name.empty() || tokenSecretOf(context.names, owner) != secret) co_return {};
  const Duration left = untilRefresh(present, context.settings.tokenRefresh);
  if (left > 0s && context.inventory.uidInTenant({kPodType, owner.name}) == owner.uid) {
    context.queue.addAfter({kTokenType, secret}, left);
    co_return {};
  }
  CO_TRY_ASSIGN(const json::Value pod, co_await context.tenant.read(kube::kPods, owner.name));
  if (uidOf(pod) != owner.uid)
    co_return co_await context.host.remove(kube::kSecrets, std::move(present));
  if (hasEnded(pod)) co_return {};
  const Result<> issued = co_await issueTokens(context, pod, std::move(present));
  if (!issued && context.queue.isStuck({kTokenType, secret}))
    context.recorder.warn(pod, "SyncDelayed", issued.error().message);
  co_return issued;
}

}  // namespace postern::tenant::sync
