// The Endpoints and EndpointSlices that the tenant writes. For a Service with a selector, each
// side's controllers make their own.

#include <algorithm>
#include <tuple>

#include "base/json_edit.h"
#include "base/text.h"
#include "tenant/sync/translation.h"

namespace postern::tenant::sync {
namespace {

// The host's proxies send traffic to an endpoint with their own rights, so it must be one of the
// tenant's running pods, or in a range that the operator lets it reach.
class AddressVetter {
 public:
  AddressVetter(Context& context, ObjectType objectType, const Pair& pair)
      : context_(context), key_{objectType, pair.name}, pair_(pair) {}

  // Those that may stay, each with its pod's name on the host.
  json::Array vet(const json::Array& endpoints, std::string_view addressAt) {
    json::Array own;
    for (json::Value endpoint : endpoints) {
      if (admits(json::text(endpoint, addressAt), endpoint)) own.push_back(std::move(endpoint));
    }
    return own;
  }

  Result<> tell() {
    // An address that was good may be in a write that only adds another.
    std::erase_if(foreign_, [&, before = json::serialize(pair_.before)](const std::string& one) {
      return before.contains(fmt::format("\"{}\"", one));
    });
    if (foreign_.empty()) return {};
    const std::string why = fmt::format(
        "these addresses are neither of this cluster's running pods nor in --allow-egress, and are "
        "{}: {}",
        pair_.isTrial() ? "refused" : "left out", joinWith(foreign_, ", "));
    if (pair_.isTrial()) return fail(Fault::Forbidden, "{}", why);
    context_.recorder.warn(pair_.object, "SyncRefused", why);
    return {};
  }

 private:
  bool admits(const std::string& address, json::Value& endpoint) {
    const auto ip = Ip::parse(address);
    if (ip && !pair_.isTrial()) context_.inventory.followAddress(*ip, key_);
    json::remove(endpoint, {"/targetRef"});
    if (const tenant::Owner* pod = ip ? context_.inventory.podAt(*ip) : nullptr) {
      const auto [inNamespace, name] = context_.names.onHost(pod->name);
      json::put(endpoint, "/targetRef",
                json::Object{{"kind", "Pod"}, {"namespace", inNamespace}, {"name", name}});
      return true;
    }
    if (ip && anyContains(allowed_, *ip)) return true;
    foreign_.push_back(address);
    return false;
  }

  Context& context_;
  ObjectKey key_;
  const Pair& pair_;
  std::vector<Cidr> allowed_ = parseCidrs(context_.tenantSpec.allowedRanges).value();
  std::vector<std::string> foreign_;
};

json::Value unlessEmpty(json::Array items) {
  return items.empty() ? json::Value() : json::Value(std::move(items));
}

class Endpoints final : public Translation {
 public:
  using Translation::Translation;

  [[nodiscard]] bool isWanted(const ObjectName& name) const override {
    const Inventory& inventory = context().inventory;
    const auto service = inventory.services().find(name);
    return service != inventory.services().end() && service->second.needsEndpoints &&
           inventory.hasCopyOf({kServiceType, name});
  }

  // The Service is ours, so these are what the host's controller made while it had a selector.
  [[nodiscard]] bool mayTakeOver(const Pair& /*pair*/) const override { return true; }

  Task<Result<>> translate(const Pair& pair, json::Value& draft) override {
    co_return keepOwnAddresses(pair, draft);
  }

  void safeguard(const Pair& pair, const Error& /*failure*/, json::Value& copy) override {
    std::ignore = keepOwnAddresses(pair, copy);
  }

 private:
  Result<> keepOwnAddresses(const Pair& pair, json::Value& draft) {
    AddressVetter vetter(context(), kEndpointsType, pair);
    json::Array subsets;
    for (json::Value subset : json::items(draft, "/subsets")) {
      bool isEmpty = true;
      for (const std::string_view list : {"/addresses", "/notReadyAddresses"}) {
        json::Array own = vetter.vet(json::items(subset, list), "/ip");
        isEmpty &= own.empty();
        json::put(subset, list, unlessEmpty(std::move(own)));
      }
      if (!isEmpty) subsets.push_back(std::move(subset));
    }
    json::put(draft, "/subsets", unlessEmpty(std::move(subsets)));
    return vetter.tell();
  }
};

class Slices final : public Translation {
 public:
  using Translation::Translation;

  // The watch shows none that a controller of Kubernetes' own manages.
  [[nodiscard]] bool isWanted(const ObjectName& name) const override {
    return !context().inventory.uidInTenant({kSliceType, name}).empty();
  }

  Task<Result<>> translate(const Pair& pair, json::Value& draft) override {
    const ObjectName service{pair.name.inNamespace, kube::labelOf(pair.object, kServiceNameLabel)};
    kube::Labels labels = kube::labelsAt(draft, "/metadata/labels");
    labels["endpointslice.kubernetes.io/managed-by"] = "postern";
    labels.erase(std::string(kServiceNameLabel));
    if (context().inventory.hasCopyOf({kServiceType, service}))
      labels.emplace(kServiceNameLabel, context().names.onHost(service).name);
    json::put(draft, "/metadata/labels", kube::toJson(labels));
    // Kubernetes uses only the first.
    json::forEach(draft, "/endpoints/*/addresses",
                  [](json::Value& addresses) { addresses.as_array().resize(1); });
    co_return keepOwnAddresses(pair, draft);
  }

  void safeguard(const Pair& pair, const Error& /*failure*/, json::Value& copy) override {
    std::ignore = keepOwnAddresses(pair, copy);
  }

 private:
  Result<> keepOwnAddresses(const Pair& pair, json::Value& draft) {
    AddressVetter vetter(context(), kSliceType, pair);
    json::Array own = vetter.vet(json::items(draft, "/endpoints"), "/addresses/0");
    draft.as_object()["endpoints"] = unlessEmpty(std::move(own));
    return vetter.tell();
  }
};

}  // namespace

std::unique_ptr<Translation> translationOfEndpoints(Context& context) {
  return std::make_unique<Endpoints>(context);
}

std::unique_ptr<Translation> translationOfSlices(Context& context) {
  return std::make_unique<Slices>(context);
}

}  // namespace postern::tenant::sync
