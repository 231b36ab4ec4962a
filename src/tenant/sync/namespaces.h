#pragma once

#include "tenant/sync/context.h"
#include "tenant/sync/watches.h"

namespace postern::tenant::sync {

// The host namespaces that hold the tenant's copies, and the watches on them. In multi-namespace
// mode it makes one when its first copy is due, and removes it once the tenant's namespace and
// the claims in it are gone.
class Namespaces {
 public:
  explicit Namespaces(Context& context) : context_(context) {}

  // Ends once those that exist are followed. One that cannot be does not hold up the others.
  Task<> start();
  // Whether copies from this namespace of the tenant's may be made. If not, that is seen to.
  Result<> require(const std::string& inNamespace);
  // The same, with some patience.
  Task<Result<>> await(std::string inNamespace);
  Task<Result<>> reconcile(std::string name);

  [[nodiscard]] Result<> checkCurrent() const;

 private:
  void noteUid(const ObjectName& name, const json::Value* object);
  void noteCopy(ObjectType objectType, const ObjectName& name, const json::Value* object);
  void note(const std::string& hostNamespace, const json::Value* object);
  Task<Result<bool>> holdsClaims(std::string hostNamespace);
  void noteClaimChange(const std::string& hostNamespace);
  void follow(const std::string& hostNamespace);
  Task<> followExisting();

  Context& context_;
  std::map<std::string, std::string> owners_;  // The tenant's namespace, by the host's.
  std::set<std::string> needed_;
  std::map<std::string, Watches> followed_;
  Watches ofNamespaces_;
};

}  // namespace postern::tenant::sync
