#pragma once

#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenant/extra_kind.h"
#include "tenant/sync/object_key.h"
#include "tenant/tenant_spec.h"

namespace postern::tenant::sync {

// The kinds that one tenant's spec, and so its rights, call for.
class SyncedTypes {
 public:
  struct Extra {
    ExtraKind named;
    kube::Kind kind = named.kind();
  };

  explicit SyncedTypes(const TenantSpec& tenantSpec);
  SyncedTypes(const SyncedTypes&) = delete;
  SyncedTypes& operator=(const SyncedTypes&) = delete;

  [[nodiscard]] const std::vector<ObjectType>& copied() const { return copied_; }
  [[nodiscard]] const std::vector<ObjectType>& imported() const { return imported_; }
  [[nodiscard]] const std::list<Extra>& extras() const { return extras_; }
  [[nodiscard]] std::optional<ObjectType> findCopied(std::string_view group,
                                                     std::string_view kind) const;

 private:
  std::list<Extra> extras_;
  std::vector<ObjectType> copied_;
  std::vector<ObjectType> imported_;
};

inline bool isExtra(ObjectType objectType) { return objectType.number >= kFirstExtraType; }

// The query for those of a copied kind that are the syncer's concern, on either side.
std::string watchQueryOf(ObjectType objectType);

}  // namespace postern::tenant::sync
