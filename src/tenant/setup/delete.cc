#include "async/concurrency.h"
#include "base/text.h"
#include "tenant/owned_objects.h"
#include "tenant/setup/lifecycle.h"

namespace postern::tenant {
namespace {

using Removed = std::vector<std::string>;

Task<Result<>> removeAndNote(OwnedObjects& own, OwnedObject what, Removed& removed) {
  CO_TRY_ASSIGN(const bool wasThere, co_await own.remove(what));
  if (wasThere) removed.push_back(fmt::format("{} {}", what.kind.name, what.name.text()));
  co_return {};
}

// Gives the names of all that are still there.
Task<Result<std::vector<std::string>>> removeNamespaces(OwnedObjects& own, Removed& removed) {
  CO_TRY_ASSIGN(
      const json::Array all,
      co_await kube::listObjects(own.host(), kube::kNamespaces.pathIn(""), own.selector()));
  std::vector<std::string> names;
  for (const json::Value& one : all) {
    names.push_back(kube::nameOf(one).name);
    if (json::text(one, "/metadata/deletionTimestamp").empty())
      CO_TRY(co_await removeAndNote(own, {kube::kNamespaces, kube::nameOf(one)}, removed));
  }
  co_return names;
}

}  // namespace

Task<Result<Removed>> deleteTenant(kube::Api& host, std::string tenant, Duration patience) {
  OwnedObjects own(host, tenant);
  Removed removed;
  // Rights go first, so that a syncer that still runs makes nothing more, and their admission
  // policy last.
  std::vector<OwnedObject> admissionPolicies;
  for (const OwnedObject& what : clusterScopedObjects(tenant)) {
    if (what.kind.prefix == kAdmissionPrefix) {
      admissionPolicies.push_back(what);
    } else {
      CO_TRY(co_await removeAndNote(own, what, removed));
    }
  }
  CO_TRY_ASSIGN(
      const json::Array priorities,
      co_await kube::listObjects(host, kube::kPriorityClasses.pathIn(""), own.selector()));
  for (const json::Value& one : priorities)
    CO_TRY(co_await removeAndNote(own, {kube::kPriorityClasses, kube::nameOf(one)}, removed));
  const auto end = Clock::now() + patience;
  CO_TRY_ASSIGN(std::vector<std::string> left, co_await removeNamespaces(own, removed));
  for (Backoff backoff(100ms, 2s); !left.empty() && Clock::now() < end;) {
    co_await sleepFor(backoff.next());
    CO_TRY_ASSIGN(left, co_await removeNamespaces(own, removed));
  }
  for (const OwnedObject& what : admissionPolicies)
    CO_TRY(co_await removeAndNote(own, what, removed));
  if (left.empty() || patience == 0s) co_return removed;
  co_return fail(Fault::Timeout, "after {}, the host is still deleting the namespaces {}",
                 formatDuration(patience), printable(joinWith(left, ", ")));
}

}  // namespace postern::tenant
