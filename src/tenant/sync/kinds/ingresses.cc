// Ingresses of the host's classes. One of a class that the tenant has made is for its own
// controller.

#include "base/json_edit.h"
#include "base/text.h"
#include "tenant/host_names.h"
#include "tenant/sync/imports.h"
#include "tenant/sync/kinds/ingress_references.h"
#include "tenant/sync/metadata.h"
#include "tenant/sync/translation.h"

namespace postern::tenant::sync {
namespace {

// In place of a name that leads to something else on the host.
constexpr std::string_view kNoSuchName = "postern-name-is-taken";

Result<> vetHost(const std::string& host, const std::vector<std::string>& allowed) {
  if (mayServeHost(allowed, host)) return {};
  return fail(Fault::Forbidden, "{} is refused: this cluster may serve only {}",
              host.empty() ? "a rule or certificate for any host" : "the host " + host,
              joinWith(allowed, ", "));
}

Result<> vetIngress(const json::Value& spec, const std::vector<std::string>& hosts) {
  if (!json::at(spec, "/defaultBackend").is_null()) {
    return fail(Fault::Forbidden,
                "spec.defaultBackend is refused: it would answer for other tenants' names too");
  }
  for (const json::Value& rule : json::items(spec, "/rules")) {
    TRY(vetHost(json::text(rule, "/host"), hosts));
    for (const json::Value& path : json::items(rule, "/http/paths")) {
      if (!json::at(path, "/backend/resource").is_null())
        return fail(Fault::Forbidden, "a backend's resource is refused: name a Service");
    }
  }
  for (const json::Value& tls : json::items(spec, "/tls")) {
    if (json::items(tls, "/hosts").empty()) TRY(vetHost("", hosts));
    for (const std::string& host : json::texts(tls, "/hosts")) TRY(vetHost(host, hosts));
  }
  return {};
}

class Ingresses final : public Translation {
 public:
  using Translation::Translation;

  Task<Result<bool>> settle(Pair& pair) override {
    const bool isOwn = isForOwnController(context(), pair.object);
    // The operator may have taken a name away.
    if (!isOwn && vetIngress(json::at(pair.copy, "/spec"), context().tenantSpec.ingressHosts))
      co_return false;
    if (!pair.copy.is_null()) CO_TRY(co_await context().host.remove(kube::kIngresses, pair.copy));
    co_return true;
  }

  Task<Result<>> translate(const Pair& pair, json::Value& draft) override {
    Context& all = context();
    CO_TRY(vetIngress(json::at(pair.object, "/spec"), all.tenantSpec.ingressHosts));
    // To leave out one that asks for a password would publish the site.
    CO_TRY(vetAnnotations(all.settings, pair.object));
    CO_TRY_ASSIGN(const std::string name,
                  chooseClass(all, kIngressClassType, ingressClassOf(pair.object)));
    if (!name.empty()) json::put(draft, "/spec/ingressClassName", json::Value(name));
    Result<> sound;
    forEachReferenceOfIngress(draft, [&](ObjectType objectType, json::Value& reference) {
      const ObjectKey used{objectType, {pair.name.inNamespace, json::text(reference, "")}};
      const ObjectName onHost = all.names.onHost(used.name);
      const bool isTaken = all.inventory.findOnHost({objectType, onHost}) != nullptr &&
                           !all.inventory.hasCopyOf(used);
      reference = isTaken ? kNoSuchName : onHost.name;
      if (isTaken)
        sound = all.collision(pair.object, used.text() + " has another's name on the host");
      const auto service = all.inventory.services().find(used.name);
      if (objectType == kServiceType && service != all.inventory.services().end() &&
          service->second.isAlias) {
        sound = fail(Fault::Forbidden, "the backend {} is refused: it is an ExternalName",
                     used.name.name);
      }
    });
    // The copy is written in any case, since it must stop using such a name.
    co_return pair.isTrial() ? sound : Result<>();
  }

  Task<Result<>> reflect(Pair& pair) override { return reflectStatus(kube::kIngresses, pair); }
};

}  // namespace

std::unique_ptr<Translation> translationOfIngresses(Context& context) {
  return std::make_unique<Ingresses>(context);
}

}  // namespace postern::tenant::sync
