// A kind that the operator has named. It goes down as it is, and its status comes up.

#include "tenant/sync/translation.h"

namespace postern::tenant::sync {
namespace {

class Extra final : public Translation {
 public:
  Extra(Context& context, ObjectType objectType)
      : Translation(context), kind_(kindOf(objectType)) {}

  Task<Result<>> translate(const Pair& /*pair*/, json::Value& /*draft*/) override { co_return {}; }
  Task<Result<>> reflect(Pair& pair) override { return reflectStatus(kind_, pair); }

 private:
  kube::Kind kind_;
};

}  // namespace

std::unique_ptr<Translation> translationOfExtra(Context& context, ObjectType objectType) {
  return std::make_unique<Extra>(context, objectType);
}

}  // namespace postern::tenant::sync
