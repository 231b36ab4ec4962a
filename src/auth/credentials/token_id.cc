#include "auth/credentials/token_id.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "auth/credentials/identity.h"
#include "base/crypto.h"
#include "base/text.h"

namespace postern::auth {
namespace {

constexpr std::array<std::string_view, 5> kTokenKindNames{"agent", "server", "temporary",
                                                          "bootstrap", "user"};
constexpr int kTokenRadix = 36;

// The last digits of the number, in a bootstrap token's alphabet.
std::string tokenDigitsOf(uint64_t number, size_t count) {
  std::array<char, 16> digits{};
  char* end = std::to_chars(digits.begin(), digits.end(), number, kTokenRadix).ptr;
  const std::string padded = std::string(count, '0') + std::string(digits.begin(), end);
  return padded.substr(padded.size() - count);
}

WallTime endInTokenId(std::string_view id) {
  uint32_t minutes = 0;
  std::from_chars(id.data(), id.data() + id.size(), minutes, kTokenRadix);
  return WallTime(std::chrono::minutes(minutes));
}

std::string temporarySecretFor(std::string_view agentPassword, const std::string& id) {
  const std::string signature = hmacBytes("SHA256", agentPassword, "postern temporary token " + id);
  std::array<uint64_t, 2> halves{};
  for (size_t i = 0; i < 16; ++i)
    halves[i / 8] = halves[i / 8] << 8 | static_cast<uint8_t>(signature[i]);
  return tokenDigitsOf(halves[0], 8) + tokenDigitsOf(halves[1], 8);
}

}  // namespace

TokenId TokenId::ofAgentToken(std::string_view password) {
  return {Kind::Agent, digestOfToken(password)};
}

TokenId TokenId::ofServerToken(std::string_view password) {
  return {Kind::Server, digestOfToken(password)};
}

TokenId TokenId::ofTemporaryToken(std::string_view agentPassword, std::string_view id) {
  return {Kind::Temporary, fmt::format("{}/{}", digestOfToken(agentPassword), id)};
}

TokenId TokenId::ofUser(std::string_view name) {
  if (!name.starts_with(kBootstrapUserPrefix)) return {Kind::User, printable(name, 253)};
  return {Kind::Bootstrap, std::string(name.substr(kBootstrapUserPrefix.size()))};
}

std::optional<TokenId> TokenId::parse(std::string_view text) {
  const auto parts = cut(text, ":");
  const auto* name = parts ? std::ranges::find(kTokenKindNames, parts->first) : nullptr;
  if (name == nullptr || name == kTokenKindNames.end()) return std::nullopt;
  return TokenId{static_cast<Kind>(name - kTokenKindNames.begin()), std::string(parts->second)};
}

std::string TokenId::text() const { return fmt::format("{}:{}", kindName(), value); }

std::string_view TokenId::kindName() const { return kTokenKindNames[std::to_underlying(kind)]; }

TokenId TokenId::parent() const { return {Kind::Agent, value.substr(0, value.find('/'))}; }

WallTime TokenId::expires() const {
  return endInTokenId(std::string_view(value).substr(value.find('/') + 1));
}

BootstrapLogin temporaryToken(std::string_view agentPassword, WallTime expires) {
  const std::string id = tokenDigitsOf(static_cast<uint64_t>(expires.time_since_epoch() / 1min), 6);
  return {id, temporarySecretFor(agentPassword, id)};
}

std::optional<WallTime> endOfTemporaryToken(const BootstrapLogin& login,
                                            std::string_view agentPassword) {
  // A tenant's proxy has no agent token.
  if (agentPassword.empty()) return std::nullopt;
  if (!secretsEqual(login.secret, temporarySecretFor(agentPassword, login.id))) return std::nullopt;
  return endInTokenId(login.id);
}

}  // namespace postern::auth
