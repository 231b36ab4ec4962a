#include "kube/plugin_reply.h"

#include <algorithm>

#include "base/text.h"
#include "kube/token_text.h"

namespace postern::kube {
namespace {

constexpr std::chrono::seconds kLongestUse = 10min;

}  // namespace

Result<PluginCredential> credentialIn(std::string_view output, const std::string& version) {
  const json::Value reply = json::parse(trim(output)).value_or(json::Value());
  if (json::text(reply, "/kind") != "ExecCredential" || json::text(reply, "/apiVersion") != version)
    return fail(Fault::Invalid, "it did not print an ExecCredential of {}, as JSON", version);
  PluginCredential answer;
  TRY_ASSIGN(answer.token, tokenAsWritten(json::text(reply, "/status/token")));
  WallTime expiry = wallNow() + 2 * kLongestUse;
  if (const std::string text = json::text(reply, "/status/expirationTimestamp"); !text.empty()) {
    const auto given = parseTime(text);
    if (!given) return fail(Fault::Invalid, "its expirationTimestamp is not an RFC 3339 time");
    expiry = *given;
  }
  const std::string chainPem = json::text(reply, "/status/clientCertificateData");
  const std::string keyPem = json::text(reply, "/status/clientKeyData");
  if (!chainPem.empty() || !keyPem.empty()) {
    const auto chain = pki::parseChain(chainPem);
    if (!chain) return chain.error().within("clientCertificateData");
    const auto key = pki::Key::fromPem(keyPem);
    if (!key) return key.error().within("clientKeyData");
    TRY_ASSIGN(answer.certificate, pki::Credential::of(*chain, *key));
    expiry = std::min(expiry, chain->front().notAfter());
  } else if (answer.token.empty()) {
    return fail(Fault::Invalid, "it gave neither a token nor a certificate");
  }
  // A plugin that answers from a cache of its own is asked ever more often as the end nears.
  const std::chrono::seconds left = expiry - wallNow();
  answer.renewal = Clock::now() + std::clamp<std::chrono::seconds>(left / 2, 1s, kLongestUse);
  return answer;
}

}  // namespace postern::kube
