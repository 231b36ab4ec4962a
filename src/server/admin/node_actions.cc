#include "server/admin/node_actions.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "kube/node_lookup.h"
#include "kube/selectors.h"
#include "server/admin/nodes.h"

namespace postern::admin {
namespace {

using Field = std::pair<std::string_view, boost::json::kind>;

constexpr Field kFingerprint{"fingerprint", boost::json::kind::string};
constexpr Field kIfMatch{"ifMatch", boost::json::kind::string};

// A fingerprint under a misspelt name must not approve whoever happens to be waiting.
Result<> checkRequest(const json::Value& request, std::initializer_list<Field> fields) {
  if (!request.is_object()) return fail(Fault::Invalid, "the body must be a JSON object");
  for (const auto& [key, value] : request.get_object()) {
    if (std::ranges::count(fields, Field(key, value.kind())) > 0) continue;
    return fail(Fault::Invalid, "\"{}\" is not a field of this request, or has the wrong type",
                printable(key, 40));
  }
  return {};
}

Result<join::NodeAdmin::Choice> choiceIn(const json::Value& request,
                                         std::initializer_list<Field> fields) {
  TRY(checkRequest(request, fields));
  const auto textAt = [&](std::string_view pointer) -> std::optional<std::string> {
    if (json::at(request, pointer).is_null()) return std::nullopt;
    return json::text(request, pointer);
  };
  return join::NodeAdmin::Choice{textAt("/fingerprint"), textAt("/ifMatch"),
                                 json::flag(request, "/dryRun"), json::flag(request, "/any"),
                                 json::flag(request, "/liftRevocation")};
}

// In order, so that the same keys make the same record.
Result<std::vector<std::string>> labelKeysIn(const json::Value& request) {
  std::set<std::string> keys;
  for (const json::Value& label : json::items(request, "/labels")) {
    const std::string key = json::text(label, "");
    keys.insert(key);
    if (kube::isLabelKey(key) && keys.size() <= kube::LabelsAndTaints::kMostOfEach) continue;
    return fail(Fault::Invalid, "\"labels\" must be at most {} keys of labels",
                kube::LabelsAndTaints::kMostOfEach);
  }
  return std::vector(keys.begin(), keys.end());
}

}  // namespace

Task<Result<json::Value>> approveNode(AdminContext context, std::string name, json::Value request) {
  using enum boost::json::kind;
  CO_TRY_ASSIGN(const auto choice, choiceIn(request, {kFingerprint, kIfMatch, {"dryRun", bool_}}));
  CO_TRY_ASSIGN(const std::string key, co_await context.nodes.admin.approve(name, choice));
  json::Object node = co_await describeNode(context, name);
  node["reservedKey"] = key;
  co_return node;
}

Task<Result<json::Value>> rejectNode(AdminContext context, std::string name, json::Value request) {
  CO_TRY_ASSIGN(const auto choice, choiceIn(request, {kFingerprint, kIfMatch}));
  CO_TRY_ASSIGN(const std::string key, co_await context.nodes.admin.reject(name, choice));
  json::Object node = co_await describeNode(context, name);
  node["rejectedKey"] = key;
  co_return node;
}

Task<Result<json::Value>> replaceNode(AdminContext context, std::string name, json::Value request) {
  using enum boost::json::kind;
  CO_TRY_ASSIGN(const auto choice, choiceIn(request, {kFingerprint, kIfMatch, {"any", bool_}}));
  CO_TRY(co_await context.nodes.admin.replace(name, choice));
  co_return co_await describeNode(context, name);
}

Task<Result<json::Value>> revokeNode(AdminContext context, std::string name, json::Value request) {
  CO_TRY_ASSIGN(const auto choice, choiceIn(request, {kIfMatch}));
  CO_TRY(co_await context.nodes.admin.revoke(name, choice));
  co_return co_await describeNode(context, name);
}

Task<Result<json::Value>> deleteNode(AdminContext context, std::string name, json::Value request) {
  using enum boost::json::kind;
  CO_TRY_ASSIGN(const auto choice,
                choiceIn(request, {kIfMatch, {"dryRun", bool_}, {"liftRevocation", bool_}}));
  json::Object node = co_await describeNode(context, name);
  CO_TRY_ASSIGN(const json::Value found, co_await kube::fetchNode(context.nodes.api, name));
  CO_TRY_ASSIGN(const bool lifts, co_await context.nodes.admin.remove(name, choice));
  if (!choice.isDryRun) context.histories.forget(name);
  node["liftsRevocation"] = lifts;
  node["kubernetes"] = context.nodes.api != nullptr;
  node["hasNode"] = !found.is_null();
  if (!found.is_null()) node["uid"] = json::text(found, "/metadata/uid");
  co_return node;
}

Task<Result<json::Value>> quarantineNode(AdminContext context, std::string name,
                                         json::Value request) {
  CO_TRY(checkRequest(request, {}));
  CO_TRY(co_await context.nodes.quarantine.impose(name));
  co_return co_await describeNode(context, name);
}

Task<Result<json::Value>> releaseNode(AdminContext context, std::string name, json::Value request) {
  using enum boost::json::kind;
  CO_TRY(checkRequest(request, {{"uid", string}, {"key", string}, {"labels", array}}));
  approval::Quarantine::CheckedNode checkedNode{json::text(request, "/uid"),
                                                json::text(request, "/key")};
  CO_TRY_ASSIGN(checkedNode.labelKeys, labelKeysIn(request));
  CO_TRY(co_await context.nodes.quarantine.release(name, std::move(checkedNode)));
  co_return co_await describeNode(context, name);
}

}  // namespace postern::admin
