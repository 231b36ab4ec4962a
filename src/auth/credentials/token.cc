#include "auth/credentials/token.h"

#include "base/crypto.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/text.h"
#include "kube/token_text.h"
#include "net/pki/trust.h"

namespace postern::auth {

namespace {

constexpr std::string_view kTokenAlphabet = "0123456789abcdefghijklmnopqrstuvwxyz";
constexpr size_t kIdSize = 6;
constexpr size_t kSecretSize = 16;

bool isTokenPart(std::string_view text, size_t size) {
  return text.size() == size && text.find_first_not_of(kTokenAlphabet) == std::string_view::npos;
}

std::string randomTokenPart(size_t size) {
  std::string text;
  while (text.size() < size) {
    // Drawn again if it is out of range, so that no character is likelier than another.
    const size_t index = static_cast<uint8_t>(randomBytes(1)[0]) % 64;
    if (index < kTokenAlphabet.size()) text += kTokenAlphabet[index];
  }
  return text;
}

}  // namespace

std::optional<BootstrapLogin> BootstrapLogin::parse(std::string_view text) {
  const auto parts = cut(text, ".");
  if (!parts || !isId(parts->first) || !isTokenPart(parts->second, kSecretSize)) {
    return std::nullopt;
  }
  return BootstrapLogin{std::string(parts->first), std::string(parts->second)};
}

BootstrapLogin BootstrapLogin::random() {
  return {randomTokenPart(kIdSize), randomTokenPart(kSecretSize)};
}

bool BootstrapLogin::isId(std::string_view text) { return isTokenPart(text, kIdSize); }

Result<Token> Token::parse(std::string_view text) {
  static constexpr std::string_view kAdvice = "copy all of the server's agent-token file";
  const auto malformed = [](std::string_view why) {
    return fail(Fault::Invalid, "the token {}; {}", why, kAdvice);
  };
  const Result<std::string> bare = kube::bareToken(text);
  if (!bare) return fail(Fault::Invalid, "{}; {}", bare.error().message, kAdvice);
  text = *bare;
  if (text.empty()) return malformed("is empty");
  if (!text.starts_with("K10")) {
    return malformed("does not start with K10, so it cannot prove who the server is");
  }
  const auto halves = cut(text.substr(3), "::");
  auto login = halves ? cut(halves->second, ":") : std::nullopt;
  if (halves && BootstrapLogin::parse(halves->second)) {
    login = {{}, halves->second};
  } else if (!halves || !login || login->first.empty() || login->second.empty()) {
    return malformed(
        "is cut short: it must look like K10HASH::USER:PASSWORD or K10HASH::ID.SECRET");
  }
  if (halves->first.size() != 64 || !fromHex(halves->first)) {
    return malformed("has a damaged CA hash: it must be 64 hex digits");
  }
  return Token{lowerCase(halves->first), std::string(login->first), std::string(login->second)};
}

Result<Token> Token::load(const std::string& path) {
  TRY_ASSIGN(const std::string text, readFile(path));
  auto token = parse(text);
  if (!token) return token.error().within("{}", path);
  return token;
}

std::string Token::text() const {
  return fmt::format("K10{}::{}{}{}", pin, user, user.empty() ? "" : ":", password);
}

// k3s takes only the user "node" from an agent, whichever its token names.
std::string passwordIn(std::string_view basic) {
  const std::string decoded = fromBase64(basic).value_or("");
  const auto login = cut(decoded, ":");
  return login ? std::string(login->second) : "";
}

std::string Token::authorization() const {
  return user.empty() ? "Bearer " + password : "Basic " + toBase64("node:" + password);
}

Result<PinnedBundle> PinnedBundle::of(std::string_view pem) {
  TRY_ASSIGN(const pki::Chain bundle, pki::parseChain(pem));
  for (size_t i = 1; i < bundle.size(); ++i) {
    if (!bundle[i].isSelfSigned()) continue;
    const pki::Trust root({bundle[i]});
    if (!root.verify(bundle, pki::Usage::Any)) continue;

    // The hash covers the root alone, so whoever serves the bundle could add a CA of their own.
    PinnedBundle pinned{.pin = sha256(bundle[i].der())};
    for (const pki::Certificate& candidate : bundle) {
      pki::Chain chain = bundle;
      chain.insert(chain.begin(), candidate);
      if (root.verify(chain, pki::Usage::Any)) pinned.authorities.push_back(candidate);
    }
    return pinned;
  }
  return PinnedBundle{sha256(pem), bundle};
}

Result<pki::Chain> PinnedBundle::vouchedFor(std::string_view pem, std::string_view pin) {
  TRY_ASSIGN(const PinnedBundle whole, of(pem));
  if (whole.pin == pin) return whole.authorities;
  TRY_ASSIGN(pki::Chain named, pki::parseChain(pem));
  std::erase_if(named, [&](const pki::Certificate& one) {
    return sha256(one.pem()) != pin && sha256(one.der()) != pin;
  });
  return named;
}

}  // namespace postern::auth
