// ConfigMaps and Secrets, which are on the host only while a pod uses them.

#include "base/json_edit.h"
#include "tenant/sync/translation.h"

namespace postern::tenant::sync {
namespace {

class Mounted final : public Translation {
 public:
  Mounted(Context& context, Topic topic) : Translation(context), topic_(topic) {}

  [[nodiscard]] bool isWanted(const ObjectName& name) const override {
    return context().inventory.isUsed({topic_, name});
  }

  Task<Result<>> translate(const Pair& pair, json::Value& draft) override {
    if (topic_ != Topic::Secret) co_return {};
    // Controllers pick Secrets by type. Kubernetes' own would fill in a token of the host's.
    const std::string type = json::text(draft, "/type");
    if (!type.starts_with("kubernetes.io/") || type == "kubernetes.io/service-account-token")
      json::put(draft, "/type", "Opaque");
    if (!pair.copy.is_null()) json::copy(pair.copy, draft, {"/type"});  // It cannot change.
    co_return {};
  }

 private:
  Topic topic_;
};

}  // namespace

std::unique_ptr<Translation> translationOfMounted(Context& context, Topic topic) {
  return std::make_unique<Mounted>(context, topic);
}

}  // namespace postern::tenant::sync
