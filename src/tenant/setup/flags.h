#pragma once

#include <optional>

#include "tenant/data_dir.h"

namespace postern::tenant {

// Adds the flags of the tenant's stock components, one a line, for a data directory at `folder`.
// Where they listen and where etcd is, whoever starts them says. Every supported release takes
// them.
void putFlags(Files& files, const TenantSpec& tenantSpec, std::string_view folder);

// Adds those that Kubernetes 1.`minor` also takes. If that is not known, it keeps those that
// `folder` has. Blocks.
void addFlagsOfRelease(Files& files, const std::string& folder, std::optional<int> minor);

}  // namespace postern::tenant
