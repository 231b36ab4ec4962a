#include "auth/token.h"
#include "base/crypto.h"
#include "cli/rotation_client.h"
#include "rotation/secrets.h"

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
  TRY(client->call({"PUT", client->k3sPath("token"),
                    json::Object{{"newToken", token.password}, {"agent", isAgents}}}));
  return print(token.text() + "\n");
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
