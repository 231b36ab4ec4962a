#include "tenant/sync/pod/spec.h"

#include "base/json_edit.h"
#include "tenant/sync/pod/downward_api.h"
#include "tenant/sync/pod/references.h"
#include "tenant/sync/pod/token_secret.h"

namespace postern::tenant::sync {

json::Value specOnHost(const json::Value& pod, const PodInputs& inputs) {
  const tenant::Names& names = inputs.names;
  const ObjectName name = kube::nameOf(pod);
  json::Value spec = json::at(pod, "/spec");

  nameEphemeralClaims(spec, name.name);
  forEachReference(spec, [&](ObjectType /*objectType*/, json::Value& other) {
    other = names.onHost({name.inNamespace, json::text(other, "")}).name;
  });
  projectTokensFrom(spec, tokenSecretOf(names, {name, json::text(pod, "/metadata/uid")}).name);
  redirectDownwardApi(spec, kube::labelsAt(pod, "/metadata/labels"), names);
  addServiceVariables(spec, name.inNamespace, inputs);
  useTenantsNames(spec, name, inputs);
  scopeAffinity(spec, name.inNamespace, inputs);

  // The host's admission fills these in by the host's own classes and accounts.
  json::remove(spec, {"/nodeName", "/serviceAccount", "/serviceAccountName", "/priority",
                      "/priorityClassName", "/preemptionPolicy", "/overhead"});
  json::put(spec, "/automountServiceAccountToken", false);
  json::put(spec, "/enableServiceLinks", false);
  return spec;
}

void prependTo(json::Value& document, std::string_view pointer, json::Array items) {
  for (const json::Value& item : json::items(document, pointer)) items.push_back(item);
  if (!items.empty()) json::put(document, pointer, std::move(items));
}

}  // namespace postern::tenant::sync
