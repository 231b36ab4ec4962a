// NetworkPolicies. A copy only allows: a pod is isolated by the label that its own job gives it.

#include "base/json_edit.h"
#include "tenant/sync/kinds/policy_spec.h"
#include "tenant/sync/translation.h"

namespace postern::tenant::sync {
namespace {

class Policies final : public Translation {
 public:
  using Translation::Translation;

  Task<Result<>> translate(const Pair& pair, json::Value& draft) override {
    const Context& all = context();
    const PolicyInputs inputs{all.names, fence_, all.inventory.namespaces(),
                              Ip::parse(json::text(all.apiService, "/spec/clusterIP")),
                              Ip::parse(all.dnsAddress)};
    CO_TRY_ASSIGN(json::Value spec, policySpecOnHost(pair.object, inputs));
    json::put(draft, "/spec", std::move(spec));
    co_return {};
  }

  // What it used to allow may be meant to end.
  void safeguard(const Pair& /*pair*/, const Error& failure, json::Value& copy) override {
    if (failure.fault == Fault::Forbidden || failure.fault == Fault::Invalid)
      json::remove(copy, {"/spec/ingress", "/spec/egress"});
  }

 private:
  tenant::Fence fence_{context().tenantSpec};
};

}  // namespace

std::unique_ptr<Translation> translationOfPolicies(Context& context) {
  return std::make_unique<Policies>(context);
}

}  // namespace postern::tenant::sync
