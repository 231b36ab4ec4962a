#pragma once

#include "tenant/sync/namespaces.h"
#include "tenant/sync/translation.h"

namespace postern::tenant::sync {

// Makes the host's copy of one object agree with the tenant's, whatever happened before. It needs
// no memory to go on after a crash, and reads both anew before it makes a copy, or takes one for an
// orphan.
class Reconciler {
 public:
  Reconciler(Context& context, Namespaces& namespaces, ObjectType objectType,
             Translation& translation)
      : context_(context),
        namespaces_(namespaces),
        objectType_(objectType),
        translation_(translation) {}

  Task<Result<>> reconcile(ObjectName name);

  // Fault::Forbidden or Fault::Invalid if that would fail for a pair that is on trial.
  Task<Result<>> vet(Pair pair, std::string subresource = {});

  // The steps of `reconcile`, for a Service that the tenant does not have yet. The first reads the
  // copy, and fails if the name is someone else's on the host.
  Task<Result<>> findCopy(Pair& pair);
  Task<Result<>> copyDown(Pair& pair, bool mayRelax);

 private:
  Task<Result<>> bringInLine(Pair& pair);
  Task<Result<>> removeOrphan(const ObjectName& name, json::Value copy);
  Task<Result<>> tryCopy(Pair& pair);
  Task<Result<>> writeCopy(Pair& pair, json::Value draft, bool mayRelax);
  Result<> checkRoom(const Pair& pair);
  void tell(const Pair& pair, const Error& error);

  Context& context_;
  Namespaces& namespaces_;
  ObjectType objectType_;
  Translation& translation_;
};

}  // namespace postern::tenant::sync
