#pragma once

#include "tenant/proxy/credentials.h"
#include "tenant/proxy/rules/serving_names.h"

namespace postern::tenant::proxy {

// The proxy's certificate. It is held only in memory.
class Serving {
 public:
  // All must outlive it.
  Serving(const Config& config, const tenant::TenantSpec& tenantSpec,
          const Credentials& credentials, sync::Syncer& syncer)
      : config_(config), tenantSpec_(tenantSpec), credentials_(credentials), syncer_(syncer) {}

  // Issues one if there is none, or if the names, the CA or its age call for another.
  Result<> refresh();
  // Does that for ever.
  Task<> follow();

  // After a refresh has succeeded.
  [[nodiscard]] const tls::Context& context() const { return context_.value(); }
  [[nodiscard]] WallTime expiry() const { return leaf_.value().notAfter(); }

 private:
  const Config& config_;
  const tenant::TenantSpec& tenantSpec_;
  const Credentials& credentials_;
  sync::Syncer& syncer_;
  pki::Subject subject_;
  std::optional<pki::Certificate> leaf_;
  std::optional<tls::Context> context_;
};

}  // namespace postern::tenant::proxy
