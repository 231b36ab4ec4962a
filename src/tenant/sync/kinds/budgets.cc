// PodDisruptionBudgets. The host cannot see how many replicas a pod's controller wants, so a copy
// has the number of pods that the tenant's own controller has worked out.

#include <cstdint>

#include "base/json_edit.h"
#include "tenant/sync/selectors.h"
#include "tenant/sync/translation.h"

namespace postern::tenant::sync {
namespace {

int64_t leastAvailable(const json::Value& budget) {
  if (json::at(budget, "/spec/minAvailable").is_number())
    return json::number(budget, "/spec/minAvailable");
  // Until it knows, Kubernetes allows no disruption either.
  const bool isKnown = json::number(budget, "/status/expectedPods") > 0 &&
                       json::number(budget, "/status/observedGeneration") ==
                           json::number(budget, "/metadata/generation");
  return isKnown ? json::number(budget, "/status/desiredHealthy") : INT32_MAX;
}

class Budgets final : public Translation {
 public:
  using Translation::Translation;

  Task<Result<>> translate(const Pair& pair, json::Value& draft) override {
    json::remove(draft, {"/spec/maxUnavailable"});
    json::put(draft, "/spec/minAvailable", leastAvailable(pair.object));
    json::forEach(draft, "/spec/selector", [&](json::Value& selector) {
      selector = podSelectorOnHost(selector, std::vector{pair.name.inNamespace}, context().names);
    });
    co_return {};
  }
};

}  // namespace

std::unique_ptr<Translation> translationOfBudgets(Context& context) {
  return std::make_unique<Budgets>(context);
}

}  // namespace postern::tenant::sync
