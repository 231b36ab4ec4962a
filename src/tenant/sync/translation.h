#pragma once

#include "tenant/sync/context.h"

namespace postern::tenant::sync {

// One of the tenant's objects and its copy on the host, as both were just read.
struct Pair {
  ObjectName name;
  json::Value object;
  json::Value copy;        // Null if there is none yet.
  json::Value formerCopy;  // One that was just removed, to be made anew.
  bool isInLine = false;   // Whether the copy has taken all of the object's changes.
};

// What is particular to one kind. The reconciler does the rest. Fault::Forbidden and Fault::Invalid
// are refusals, and reach the tenant.
class Translation {
 public:
  explicit Translation(Context& context) : context_(context) {}
  Translation(const Translation&) = delete;
  Translation& operator=(const Translation&) = delete;
  virtual ~Translation() = default;

  // Whether the object should have a copy, if it exists.
  [[nodiscard]] virtual bool isWanted(const ObjectName& /*name*/) const { return true; }
  // Whether someone else is at work on it.
  virtual bool isOnHold(const ObjectName& /*name*/) { return false; }
  // Whether an unmarked host object, or the copy of an earlier object of that name, may become the
  // copy. Otherwise the first is a collision, and the second is replaced.
  [[nodiscard]] virtual bool mayTakeOver(const Pair& /*pair*/) const { return false; }

  // Called first. True if there is then nothing to copy.
  virtual Task<Result<bool>> settle(Pair& /*pair*/) { co_return false; }
  // Makes the draft, which is the object under its copy's metadata, what the host should have.
  virtual Task<Result<>> translate(const Pair& pair, json::Value& draft) = 0;
  // After the host has refused the draft. True if it now asks for less.
  virtual bool relax(const Pair& /*pair*/, const Error& /*refusal*/, json::Value& /*draft*/) const {
    return false;
  }
  // Gives the tenant's object what the host has to say. Called also if an update was refused.
  virtual Task<Result<>> reflect(Pair& /*pair*/) { co_return {}; }
  // Of a copy whose object is gone, or no longer wants it.
  virtual Task<Result<>> dispose(kube::Kind kind, json::Value copy) {
    return context_.host.remove(kind, std::move(copy));
  }

 protected:
  [[nodiscard]] Context& context() const { return context_; }

 private:
  Context& context_;
};

// Each is in kinds/.
std::unique_ptr<Translation> translationOfPods(Context& context);
std::unique_ptr<Translation> translationOfMounted(Context& context, ObjectType objectType);
std::unique_ptr<Translation> translationOfEndpoints(Context& context);
std::unique_ptr<Translation> translationOfClaims(Context& context);

}  // namespace postern::tenant::sync
