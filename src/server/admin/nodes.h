#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "server/admin/node_view.h"
#include "server/admin/routes.h"

// What `postern node` shows. On the control loop.
namespace postern::admin {

// The status page has no use for keys, labels, taints and abilities, but shows `expires`.
enum class Detail : uint8_t { Full, Status };

// A tunnel's bytes, by what they were for.
struct TunnelBytes {
  TunnelBytes(const tunnel::Tunnel& tunnel, const tunnel::Dialer::Traffic& traffic);

  uint64_t streams;
  uint64_t podNetwork;
  uint64_t api;
  uint64_t overhead;
  std::optional<uint64_t> month;  // What 30 days come to, once the rate is known.
};

// Since the node's API cache last had a server. Nothing if it has none, or that is not known.
std::optional<Duration> apiCacheAgeOf(const NodeView& node);

json::Object describe(AdminContext context, const NodeView& node, Detail detail);
json::Object describe(AdminContext context, const routing::KonnectivityAgent& agent,
                      const tunnel::Dialer::Health& health, Detail detail);

Task<Result<json::Value>> showNode(AdminContext context, std::string name);
// Even of a name that nothing is known of.
Task<json::Object> describeNode(AdminContext context, std::string name);

}  // namespace postern::admin
