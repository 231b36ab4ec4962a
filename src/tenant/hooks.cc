#include "tenant/hooks.h"

#include "base/json_edit.h"
#include "base/text.h"

namespace postern::tenant {
namespace {

constexpr Duration kTimeForHook = 10s;
constexpr std::array<std::string_view, 3> kOperationNames{"create", "update", "delete"};

}  // namespace

Hooks::Hooks(kube::Api webhook, std::string path, std::string tenant, std::set<std::string> kinds)
    : webhook_(std::move(webhook)),
      path_(std::move(path)),
      tenant_(std::move(tenant)),
      kinds_(std::move(kinds)) {}

bool Hooks::sees(kube::Kind kind) const {
  return webhook_ && (kinds_.empty() || kinds_.contains(std::string(kind.name)));
}

Task<Result<json::Value>> Hooks::rewrite(Direction direction, Operation operation, kube::Kind kind,
                                         json::Value object, bool isDryRun) {
  if (!sees(kind)) co_return object;
  json::Object review{{"apiVersion", "postern/v1"},
                      {"tenant", tenant_},
                      {"direction", direction == Direction::Down ? "down" : "up"},
                      {"operation", kOperationNames.at(static_cast<size_t>(operation))},
                      {"kind", kind.name},
                      {"object", object}};
  if (isDryRun) review["dryRun"] = true;
  const auto reply =
      co_await withTimeout(kTimeForHook, "it", webhook_->call("POST", path_, std::move(review)));
  if (!reply) co_return reply.error().as(Fault::Unavailable).within("calling the operator's hook");
  if (const std::string why = json::text(*reply, "/refusal"); !why.empty())
    co_return fail(Fault::Forbidden, "the operator's hook refused it: {}", printable(why));
  json::Value rewritten = json::at(*reply, "/object");
  if (rewritten.is_null()) co_return object;
  if (!rewritten.is_object())
    co_return fail(Fault::Unavailable, "the operator's hook gave an object that is none");
  json::copy(object, rewritten,
             {"/apiVersion", "/kind", "/metadata/name", "/metadata/namespace", "/metadata/uid",
              "/metadata/resourceVersion"});
  co_return rewritten;
}

}  // namespace postern::tenant
