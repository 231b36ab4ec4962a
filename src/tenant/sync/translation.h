#pragma once

#include "tenant/sync/context.h"

namespace postern::tenant::sync {

// One of the tenant's objects and its copy on the host, as both were just read.
struct Pair {
  // At any but the first, the object is not stored, and nothing may be written for it.
  enum class Stage : uint8_t { Stored, Admission, DryRun, Template };

  static Pair ofWrite(const Write& write);
  static Pair ofTemplate(json::Value object);
  [[nodiscard]] bool isTrial() const { return stage != Stage::Stored; }

  ObjectName name;
  json::Value object;
  json::Value copy;        // Null if there is none yet.
  json::Value formerCopy;  // One that was just removed, to be made anew.
  bool isInLine = false;   // Whether the copy has taken all of the object's changes.
  Stage stage = Stage::Stored;
  json::Value before;  // What a write that is on trial would replace.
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
  // Whether a copy that the host's watch has not shown may be taken to be absent, with no read. The
  // worst must then be a creation that fails.
  [[nodiscard]] virtual bool mayBeNew(const json::Value& /*object*/) const { return false; }

  // Called first. True if there is then nothing to copy.
  virtual Task<Result<bool>> settle(Pair& /*pair*/) { co_return false; }
  // Makes the draft, which is the object under its copy's metadata, what the host should have.
  virtual Task<Result<>> translate(const Pair& pair, json::Value& draft) = 0;
  // For the trial of a write to a subresource, in place of that.
  virtual Task<Result<>> vetPart(const Pair& /*pair*/, std::string_view /*subresource*/) {
    co_return {};
  }
  // After the host has refused the draft. True if it now asks for less.
  virtual bool relax(const Pair& /*pair*/, const Error& /*refusal*/, json::Value& /*draft*/) const {
    return false;
  }
  // After an update has failed. Makes the copy as it stands safe, or the tenant could freeze it by
  // a change that the host refuses.
  virtual void safeguard(const Pair& /*pair*/, const Error& /*failure*/, json::Value& /*copy*/) {}
  // Gives the tenant's object what the host has to say. Called also if an update was refused.
  virtual Task<Result<>> reflect(Pair& /*pair*/) { co_return {}; }
  // Of a copy whose object is gone, or no longer wants it.
  virtual Task<Result<>> dispose(kube::Kind kind, json::Value copy) {
    return context_.host.remove(kind, std::move(copy));
  }

 protected:
  [[nodiscard]] Context& context() const { return context_; }
  Task<Result<>> reflectStatus(kube::Kind kind, const Pair& pair);

 private:
  Context& context_;
};

// Each is in kinds/.
std::unique_ptr<Translation> translationOfPods(Context& context);
std::unique_ptr<Translation> translationOfMounted(Context& context, ObjectType objectType);
std::unique_ptr<Translation> translationOfEndpoints(Context& context);
std::unique_ptr<Translation> translationOfSlices(Context& context);
std::unique_ptr<Translation> translationOfClaims(Context& context);
std::unique_ptr<Translation> translationOfPolicies(Context& context);
std::unique_ptr<Translation> translationOfBudgets(Context& context);
std::unique_ptr<Translation> translationOfIngresses(Context& context);
std::unique_ptr<Translation> translationOfExtra(Context& context, ObjectType objectType);

}  // namespace postern::tenant::sync
