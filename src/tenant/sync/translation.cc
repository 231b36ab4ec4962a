#include "tenant/sync/translation.h"

#include "base/json_edit.h"

namespace postern::tenant::sync {

Pair Pair::ofWrite(const Write& write) {
  Pair pair{kube::nameOf(write.object), write.object};
  // The recorder then says nothing of it.
  json::remove(pair.object, {"/metadata/resourceVersion", "/metadata/managedFields"});
  pair.before = write.before;
  pair.stage = write.isDryRun ? Stage::DryRun : Stage::Admission;
  return pair;
}

Pair Pair::ofTemplate(json::Value object) {
  Pair pair{kube::nameOf(object), std::move(object)};
  pair.stage = Stage::Template;
  return pair;
}

Task<Result<>> Translation::reflectStatus(kube::Kind kind, const Pair& pair) {
  return context_.tenant.giveStatus(kind, pair.object, pair.copy);
}

}  // namespace postern::tenant::sync
