#include "tenant/sync/pod/newer_fields.h"

#include <set>
#include <string>

#include "kube/kinds.h"

namespace postern::tenant::sync {
namespace {

// What some supported release lacks by default, where the value asks for more than leaving it out.
std::set<std::string> newerFieldsIn(const json::Value& pod) {
  std::set<std::string> fields;
  if (json::at(pod, "/spec/hostUsers") == json::Value(false)) fields.insert("spec.hostUsers");
  if (!json::at(pod, "/spec/hostnameOverride").is_null())
    fields.insert("spec.setHostnameAsFQDN or spec.hostnameOverride");
  if (json::text(pod, "/spec/securityContext/supplementalGroupsPolicy") == "Strict")
    fields.insert("spec.securityContext.supplementalGroupsPolicy");
  for (const char* amounts : {"/spec/resources/limits", "/spec/resources/requests"}) {
    if (!json::at(pod, amounts).is_null()) fields.insert("spec.resources");
  }
  // A volume that has lost its source becomes an emptyDir.
  for (const json::Value& volume : json::items(pod, "/spec/volumes")) {
    if (!json::at(volume, "/image").is_null()) fields.insert("an image volume");
  }
  for (const char* list : {"/spec/initContainers", "/spec/containers"}) {
    for (const json::Value& container : json::items(pod, list)) {
      for (const json::Value& mount : json::items(container, "/volumeMounts")) {
        if (json::text(mount, "/recursiveReadOnly") == "Enabled")
          fields.insert("a mount's recursiveReadOnly");
      }
    }
  }
  return fields;
}

}  // namespace

Task<Result<>> checkHostKeepsNewerFields(kube::Api& host, json::Value copy) {
  const std::set<std::string> wanted = newerFieldsIn(copy);
  if (wanted.empty()) co_return {};
  std::string path = kube::kPods.pathIn(kube::nameOf(copy).inNamespace) + "?dryRun=All";
  const auto tried = co_await host.call("POST", std::move(path), std::move(copy));
  if (!tried) {
    // The real write reports a refusal, unless a hook's changes get the pod past it.
    const Fault fault = tried.error().fault;
    if (fault == Fault::Invalid || fault == Fault::Forbidden) co_return {};
    co_return fail(tried.error());
  }
  const std::set<std::string> kept = newerFieldsIn(*tried);
  for (const std::string& field : wanted) {
    if (!kept.contains(field))
      co_return fail(Fault::Forbidden, "{} is refused: the host's Kubernetes ignores it", field);
  }
  co_return {};
}

}  // namespace postern::tenant::sync
