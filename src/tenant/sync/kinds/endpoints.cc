// The Endpoints of a Service with no selector. For the others, each side's controller makes its
// own.

#include "base/json_edit.h"
#include "base/text.h"
#include "tenant/sync/translation.h"

namespace postern::tenant::sync {
namespace {

class Endpoints final : public Translation {
 public:
  using Translation::Translation;

  [[nodiscard]] bool isWanted(const ObjectName& name) const override {
    const Inventory& inventory = context().inventory;
    const auto service = inventory.services().find(name);
    return service != inventory.services().end() && service->second.needsEndpoints &&
           inventory.hasCopyOf({ObjectType::Service, name});
  }

  // The Service is ours, so these are what the host's controller made while it had a selector.
  [[nodiscard]] bool mayTakeOver(const Pair& /*pair*/) const override { return true; }

  Task<Result<>> translate(const Pair& pair, json::Value& draft) override {
    std::vector<std::string> foreign;
    json::Array subsets;
    for (json::Value subset : json::items(draft, "/subsets")) {
      bool isEmpty = true;
      for (const std::string_view list : {"/addresses", "/notReadyAddresses"}) {
        json::Array own = ownAmong(json::items(subset, list), pair.name, foreign);
        isEmpty &= own.empty();
        json::put(subset, list, own.empty() ? json::Value() : json::Value(std::move(own)));
      }
      if (!isEmpty) subsets.push_back(std::move(subset));
    }
    json::put(draft, "/subsets", subsets.empty() ? json::Value() : json::Value(std::move(subsets)));
    if (!foreign.empty()) {
      context().recorder.warn(pair.object, "SyncRefused",
                              "these addresses are not of this cluster's running pods, and are "
                              "left out: " +
                                  joinWith(foreign, ", "));
    }
    co_return {};
  }

 private:
  json::Array ownAmong(const json::Array& addresses, const ObjectName& endpoints,
                       std::vector<std::string>& foreign) {
    json::Array own;
    for (json::Value address : addresses) {
      const auto ip = Ip::parse(json::text(address, "/ip"));
      const tenant::Owner* pod = ip ? context().inventory.podAt(*ip, endpoints) : nullptr;
      if (pod == nullptr) {
        foreign.push_back(json::text(address, "/ip"));
        continue;
      }
      const auto [inNamespace, name] = context().names.onHost(pod->name);
      json::put(address, "/targetRef",
                json::Object{{"kind", "Pod"}, {"namespace", inNamespace}, {"name", name}});
      own.push_back(std::move(address));
    }
    return own;
  }
};

}  // namespace

std::unique_ptr<Translation> translationOfEndpoints(Context& context) {
  return std::make_unique<Endpoints>(context);
}

}  // namespace postern::tenant::sync
