#include "server/temporary_token.h"

#include "auth/credentials/token_id.h"
#include "base/file.h"
#include "base/log.h"

namespace postern::server {

Result<auth::Token> TemporaryToken::renew(const std::string& path, const auth::Token& agentToken) {
  auth::Token token{agentToken.pin, "", auth::Token::load(path).value_or(auth::Token()).password};
  const auto login = auth::BootstrapLogin::parse(token.password);
  const auto end = login ? auth::endOfTemporaryToken(*login, agentToken.password) : std::nullopt;
  const WallTime latest = wallNow() + auth::kTemporaryTokenLifetime;
  // Nothing but the agent token is needed to check it, so no server can refuse it for good.
  if (end && *end > latest + 1h) {
    log::warning(
        "the temporary token was made while a clock ran fast, and will be good for the day before "
        "{}; if anyone has a copy, run `postern token rotate --agent`",
        formatTime(*end));
  }
  if (!end || *end > latest || *end < latest - auth::kTemporaryTokenLifetime / 2)
    token.password = auth::temporaryToken(agentToken.password, latest).text();
  TRY(writeFile(path, token.text() + "\n"));
  return token;
}

void TemporaryToken::keepFresh(std::string path, auth::Token agentToken) {
  renewing_.cancelAll();
  renewing_.spawnEssential("renews the temporary token",
                           renewForEver(std::move(path), std::move(agentToken)));
}

Task<> TemporaryToken::renewForEver(std::string path, auth::Token agentToken) {
  for (;; co_await sleepFor(10min)) {
    const auto renewed = co_await disk_.run(std::bind_front(renew, path, agentToken));
    if (!renewed) log::warning("renewing the temporary token: {}", renewed.error().message);
  }
}

}  // namespace postern::server
