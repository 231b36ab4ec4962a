#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

#include "base/text.h"
#include "cli/admin_client.h"
#include "cli/confirm.h"

namespace postern::cli {
namespace {

// `node` is the answer to a dry run.
std::string stakesOfDeletingNode(const json::Value& node) {
  const std::string name = json::text(node, "/name");
  std::vector<std::string> lines{
      fmt::format("This deletes node {}'s record and history, ends the keys that Postern gave it, "
                  "and frees its "
                  "name.",
                  name)};
  if (json::flag(node, "/hasNode")) {
    lines.push_back(fmt::format(
        "Its Node is deleted too, and Kubernetes then deletes its pods; `kubectl drain {}` would "
        "move them first.",
        name));
  }
  if (json::flag(node, "/liftsRevocation")) {
    lines.emplace_back("Its revocation ends, so the revoked machine may ask for the name again.");
  } else {
    lines.push_back(fmt::format(
        "{} joins again if it has a valid token. To keep it out, run `postern node revoke {}` "
        "instead.",
        json::flag(node, "/connected")
            ? "Its agent is connected. It loses its tunnel and streams, and"
            : "If its agent comes back, it",
        name));
  }
  if (json::flag(node, "/kubernetes")) {
    lines.emplace_back(
        "Any kubelet certificate that the cluster has signed for the name is accepted until it "
        "expires, even that of a revoked or replaced machine.");
  }
  if (json::flag(node, "/quarantined"))
    lines.emplace_back("Its quarantine is forgotten, so --admission alone decides if it returns.");
  if (!json::items(node, "/heldTokens").empty())
    lines.emplace_back(
        "The tokens that it holds stay held, so whoever shows one must be approved.");
  std::string text;
  for (const std::string& line : lines) text += printable(line) + "\n";
  return text;
}

// With the administrator's own rights, since the server has none to delete Nodes. The precondition
// spares a Node that was made anew while the user thought.
Result<> deleteNodeObject(const Settings& settings, const std::string& name,
                          const std::string& uid) {
  const json::Object options{{"preconditions", json::Object{{"uid", uid}}}};
  const auto deleted =
      AdminClient::callOnce(settings, {"DELETE", "/api/v1/nodes/" + name, options});
  if (deleted || deleted.error().fault == Fault::NotFound) return {};
  return deleted.error().within("deleting the Node");
}

Result<> runNodeDelete(const Settings& settings) {
  TRY_ASSIGN(const std::string output, settings.oneOf("output", {"table", "json"}));
  const std::string name = lowerCase(settings.text("name"));
  if (!isDnsName(name))
    return fail(Fault::Invalid, "\"{}\" is not a node name", printable(settings.text("name"), 80));
  json::Object request{{"liftRevocation", settings.on("lift-revocation")}};
  const auto ask = [&](bool isDryRun) {
    request["dryRun"] = isDryRun;
    return AdminClient::callOnce(settings, {"DELETE", "/postern/v1/nodes/" + name, request});
  };
  TRY_ASSIGN(const json::Value node, ask(/*isDryRun=*/true));
  TRY(confirm(settings, stakesOfDeletingNode(node), "Delete node " + name + "?"));
  request["ifMatch"] = json::text(node, "/etag");
  const bool hasNode = json::flag(node, "/hasNode");
  if (hasNode) {
    TRY(ask(/*isDryRun=*/true));
    TRY(deleteNodeObject(settings, name, json::text(node, "/uid")));
  }
  // An admitted node's record may have gone with its Node.
  if (const auto deleted = ask(/*isDryRun=*/false); !deleted) {
    if (!hasNode) return fail(deleted.error());
    if (deleted.error().fault != Fault::NotFound)
      return deleted.error().within("the Node is deleted, but the name has a record");
  }
  if (output == "json")
    return print(json::serialize(json::Object{{"name", name}, {"deleted", true}}) + "\n");
  return print(fmt::format("node {} is deleted{}\n", name, hasNode ? ", with its Node" : ""));
}

}  // namespace

Command nodeDeleteCommand() {
  std::vector<Option> options{
      yesOption(),
      {"lift-revocation", "Delete it even if it is revoked", "", Option::Kind::Switch}};
  std::ranges::move(AdminClient::options(), std::back_inserter(options));
  options.push_back(outputOption());
  return {"node delete",
          "Delete a node's record and its Node, and free its name",
          {"name"},
          options,
          runNodeDelete};
}

}  // namespace postern::cli
