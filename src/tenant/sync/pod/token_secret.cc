#include "tenant/sync/pod/token_secret.h"

#include "base/crypto.h"
#include "base/json_edit.h"
#include "tenant/sync/metadata.h"

namespace postern::tenant::sync {
namespace {

constexpr std::string_view kTokenSecretPrefix = "postern-token-";
constexpr std::string_view kPodNamespace = "postern/pod-namespace";
constexpr std::string_view kPodName = "postern/pod-name";
constexpr std::string_view kProjections = "/volumes/*/projected/sources/*";
constexpr int64_t kUsualTokenSeconds = 3600;
constexpr int64_t kLongestTokenSeconds = int64_t{24} * 3600;

int64_t secondsOf(const json::Value& projection) {
  const int64_t asked = json::number(projection, "/expirationSeconds");
  // The API server puts 3607 in a pod to mean "an hour, but let it be stretched to a year".
  return asked == 0 || asked == 3607 ? kUsualTokenSeconds : std::min(asked, kLongestTokenSeconds);
}

std::string keyOf(const json::Value& projection) {
  return fmt::format("token-{}-{}", secondsOf(projection),
                     sha256(json::text(projection, "/audience")).substr(0, 16));
}

}  // namespace

ObjectName tokenSecretOf(const tenant::Names& names, const tenant::Owner& pod) {
  return {names.hostNamespaceOf(pod.name.inNamespace), std::string(kTokenSecretPrefix) + pod.uid};
}

void markTokenSecret(json::Value& secret, const tenant::Names& names, const tenant::Owner& pod) {
  const ObjectName name = tokenSecretOf(names, pod);
  json::put(secret, "/metadata/namespace", json::Value(name.inNamespace));
  json::put(secret, "/metadata/name", json::Value(name.name));
  annotate(secret, kPodNamespace, pod.name.inNamespace);
  annotate(secret, kPodName, pod.name.name);
}

tenant::Owner podOfTokenSecret(const json::Value& secret) {
  const std::string name = json::text(secret, "/metadata/name");
  if (!name.starts_with(kTokenSecretPrefix)) return {};
  return {{kube::annotationOf(secret, kPodNamespace), kube::annotationOf(secret, kPodName)},
          name.substr(kTokenSecretPrefix.size())};
}

std::map<std::string, json::Value> tokensNeededBy(const json::Value& pod) {
  const json::Object bound{{"apiVersion", "v1"},
                           {"kind", "Pod"},
                           {"name", json::text(pod, "/metadata/name")},
                           {"uid", json::text(pod, "/metadata/uid")}};
  std::map<std::string, json::Value> needed;
  json::Value spec = json::Object{{"volumes", json::at(pod, "/spec/volumes")}};
  json::forEach(spec, kProjections, [&](const json::Value& source) {
    const json::Value& token = json::at(source, "/serviceAccountToken");
    if (token.is_null()) return;
    json::Object request{{"expirationSeconds", secondsOf(token)}, {"boundObjectRef", bound}};
    const std::string audience = json::text(token, "/audience");
    if (!audience.empty()) request["audiences"] = json::arrayOf({audience});
    needed[keyOf(token)] = std::move(request);
  });
  return needed;
}

void projectTokensFrom(json::Value& spec, const std::string& secret) {
  json::forEach(spec, kProjections, [&](json::Value& source) {
    const json::Value& token = json::at(source, "/serviceAccountToken");
    if (token.is_null()) return;
    source = json::filledIn(
        R"({"secret": {"name": "$secret", "items": [{"key": "$key", "path": "$path"}]}})",
        {{"secret", secret}, {"key", keyOf(token)}, {"path", json::text(token, "/path")}});
  });
}

}  // namespace postern::tenant::sync
