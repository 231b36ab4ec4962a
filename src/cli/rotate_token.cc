#include <algorithm>
#include "auth/credentials/token.h"
#include "base/crypto.h"
#include "cli/rotation_client.h"
#include "ha/rotation/secrets.h"

namespace postern::cli {
namespace {

Result<> rotateToken(const Settings& settings) {
  const bool isAgents = settings.on("agent");
  auth::Token token{
      .user = isAgents ? "node" : "server",
      .password = settings.given("new-token") ? settings.text("new-token") : randomSecret()};
  if (const auto whole = auth::Token::parse(token.password)) token.password = whole->password;
  const Result<> vetted = rotation::vetPassword(token.password);
  if (!vetted) return vetted.error().within("--new-token");
  TRY_ASSIGN(const auto client, RotationClient::open(settings));
  TRY_ASSIGN(token.pin, client->fetchPin());
  const auto changed =
      client->call({"PUT", client->k3sPath("token"),
                    json::Object{{"newToken", token.password}, {"agent", isAgents}}});
  constexpr std::array kUnclear{Fault::Timeout, Fault::Broken, Fault::Unreachable, Fault::Internal};
  if (!changed && (std::ranges::count(kUnclear, changed.error().fault) == 0 ||
                   changed.error().cause == Cause::NothingChanged))
    return fail(changed.error());
  TRY(print(token.text() + "\n"));
  if (!changed)
    return changed.error().within("keep both tokens, since the new one may be in force");
  return {};
}

}  // namespace

Command rotateTokenCommand() {
  return {"token rotate",
          "Replace the server token or the agent token, and print the new one",
          {},
          RotationClient::optionsWith({{"agent", "The agent token", "", Option::Kind::Switch},
                                       {"new-token", "Its secret, if not a random one"}}),
          rotateToken};
}

}  // namespace postern::cli
