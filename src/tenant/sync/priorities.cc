#include "tenant/sync/priorities.h"

#include <algorithm>
#include <ranges>

#include "base/json_edit.h"
#include "tenant/owned_objects.h"

namespace postern::tenant::sync {
namespace {

// They are outside the tenant's namespaces.
constexpr size_t kMostPriorities = 32;

std::string nameOnHost(const Context& context, const Priority& priority) {
  return context.names.priorityClass(priority.value, priority.preempts);
}

}  // namespace

void watchPriorities(Context& context, Watches& ofHost, Watches& ofTenant) {
  const bool mayWrite = context.tenantSpec.priorityCeiling().has_value();
  const auto noteOwn = [&context, mayWrite](const ObjectName& name, const json::Value* object) {
    const auto wake = [&](const Priority& priority) {
      if (mayWrite) context.queue.add({kPriorityType, {"", nameOnHost(context, priority)}});
    };
    if (const auto before = context.priorities.extract(name.name)) wake(before.mapped());
    if (object != nullptr) wake(context.priorities[name.name] = priorityOfClass(*object));
  };
  ofTenant.start(context.tenant.api(), kube::kPriorityClasses.pathIn(""), noteOwn);
  if (!mayWrite) return;
  const auto noteCopy = [&context](const ObjectName& name, const json::Value* object) {
    context.prioritiesOnHost.erase(name.name);
    if (object != nullptr) context.prioritiesOnHost.insert(name.name);
    context.queue.add({kPriorityType, name});
  };
  ofHost.start(context.host.api(), kube::kPriorityClasses.pathIn(""), noteCopy,
               withLabels(fmt::format("{}={}", kOwnedByLabel, context.tenantSpec.name)));
}

Task<Result<>> reconcilePriority(Context& context, std::string onHost) {
  CO_TRY_ASSIGN(json::Value present,
                co_await context.host.read(kube::kPriorityClasses, {"", onHost}));
  const auto all = context.priorities | std::views::values;
  const auto wanted = std::ranges::find_if(all, [&](const Priority& one) {
    return nameOnHost(context, one) == onHost && classOnHost(context, one) == onHost;
  });
  if ((wanted == all.end()) == present.is_null()) co_return {};
  if (wanted == all.end())
    co_return co_await context.host.remove(kube::kPriorityClasses, std::move(present));
  json::Value made = json::filledIn(
      R"({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": "$value",
          "metadata": {"name": "$name", "labels": "$labels"}, "preemptionPolicy": "$policy"})",
      {{"name", onHost},
       {"labels", json::Object{{kOwnedByLabel, context.tenantSpec.name}}},
       {"value", (*wanted).value},
       {"policy", (*wanted).preempts ? "PreemptLowerPriority" : "Never"}});
  context.prioritiesOnHost.insert(onHost);
  const auto written = co_await context.host.create(kube::kPriorityClasses, std::move(made));
  if (written) co_return {};
  context.prioritiesOnHost.erase(onHost);
  co_return fail(written.error());
}

Priority priorityOfClass(const json::Value& priorityClass) {
  return {json::number(priorityClass, "/value"),
          json::text(priorityClass, "/preemptionPolicy") != "Never"};
}

Priority priorityOfPod(const Context& context, const json::Value& spec) {
  const auto named = context.priorities.find(json::text(spec, "/priorityClassName"));
  if (json::at(spec, "/priority").is_null() && named != context.priorities.end())
    return named->second;
  return {json::number(spec, "/priority"), json::text(spec, "/preemptionPolicy") != "Never"};
}

Result<std::string> classOnHost(const Context& context, const Priority& priority) {
  if (priority.value == 0) return "";
  const auto ceiling = context.tenantSpec.priorityCeiling();
  if (!ceiling) {
    return fail(Fault::Forbidden,
                "a priority of {} is refused, unless the host's operator gives --max-priority",
                priority.value);
  }
  if (priority.value > *ceiling) {
    return fail(Fault::Forbidden,
                "a priority of {} is refused: the host's operator allows up to {}", priority.value,
                *ceiling);
  }
  std::string name = nameOnHost(context, priority);
  if (context.prioritiesOnHost.contains(name) || context.prioritiesOnHost.size() < kMostPriorities)
    return name;
  return fail(Fault::Forbidden,
              "this cluster has {} different priorities already, which is its limit",
              kMostPriorities);
}

}  // namespace postern::tenant::sync
