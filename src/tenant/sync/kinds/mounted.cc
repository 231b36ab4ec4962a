// ConfigMaps and Secrets, which are on the host only while a pod uses them.

#include "base/json_edit.h"
#include "tenant/sync/translation.h"

namespace postern::tenant::sync {
namespace {

class Mounted final : public Translation {
 public:
  Mounted(Context& context, ObjectType objectType)
      : Translation(context), objectType_(objectType) {}

  [[nodiscard]] bool isWanted(const ObjectName& name) const override {
    return context().inventory.isUsed({objectType_, name});
  }

  [[nodiscard]] bool mayBeNew(const json::Value& /*object*/) const override { return true; }

  Task<Result<>> translate(const Pair& pair, json::Value& draft) override {
    if (objectType_ != kSecretType) co_return {};
    // Controllers pick Secrets by type. Kubernetes' own would fill in a token of the host's.
    const std::string type = json::text(draft, "/type");
    if (!type.starts_with("kubernetes.io/") || type == "kubernetes.io/service-account-token")
      json::put(draft, "/type", "Opaque");
    if (!pair.copy.is_null()) json::copy(pair.copy, draft, {"/type"});  // It cannot change.
    co_return {};
  }

 private:
  ObjectType objectType_;
};

}  // namespace

std::unique_ptr<Translation> translationOfMounted(Context& context, ObjectType objectType) {
  return std::make_unique<Mounted>(context, objectType);
}

}  // namespace postern::tenant::sync
