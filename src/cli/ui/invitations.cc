#include "cli/ui/invitations.h"

#include <utility>

#include "base/text.h"
#include "base/time.h"

namespace postern::ui {
namespace {

constexpr const char* kTokens = "/postern/v1/tokens";
constexpr const char* kDescription = "Made on the status page";
constexpr Duration kLifeOfInvitation = 30min;  // index.html says so.

}  // namespace

Task<Result<json::Value>> invite(kube::Api& server, std::string node) {
  node = lowerCase(trim(node));
  // So it needs no quotes in the command.
  if (!node.empty() && !isDnsName(node)) {
    co_return fail(Fault::Invalid,
                   "\"{}\" is not a node name, which has only letters, digits, hyphens and dots",
                   printable(node, 80));
  }
  json::Object terms{{"ttlSeconds", kLifeOfInvitation / 1s},
                     {"singleUse", true},
                     {"node", node},
                     {"description", kDescription}};
  CO_TRY_ASSIGN(const json::Value made, co_await server.call("POST", kTokens, std::move(terms)));
  const std::string command =
      fmt::format("{} --token {}{}", json::text(made, "/joinCommand"), json::text(made, "/token"),
                  node.empty() ? "" : " --node-name " + node);
  co_return json::Object{{"id", json::text(made, "/id")},
                         {"expires", json::text(made, "/expires")},
                         {"command", command}};
}

Task<Result<json::Value>> findInvitation(kube::Api& server, std::string id) {
  CO_TRY_ASSIGN(const json::Value list, co_await server.get(kTokens));
  for (const json::Value& token : json::items(list, "/items")) {
    if (json::text(token, "/id") == id && json::text(token, "/description") == kDescription)
      co_return token;
  }
  co_return fail(Fault::NotFound, "the status page has no token \"{}\"", printable(id, 80));
}

Task<Result<json::Value>> deleteInvitation(kube::Api& server, std::string id) {
  CO_TRY(co_await findInvitation(server, id));
  co_return co_await server.call("DELETE", fmt::format("{}/{}", kTokens, id), {});
}

}  // namespace postern::ui
