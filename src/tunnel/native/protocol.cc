#include "tunnel/native/protocol.h"

#include "kube/objects.h"

namespace postern::tunnel::native {

Result<Hello> Hello::decode(std::string_view text) {
  TRY_ASSIGN(const json::Value value, json::parse(text));
  // A mode from a later release is read as the narrowest, not refused.
  return Hello{parseEgressMode(json::text(value, "/egressMode")).value_or(EgressMode::Agent),
               json::flag(value, "/kubernetes"), json::text(value, "/egressLabel"),
               kube::rangesAt(value, "/clusterCIDRs")};
}

std::string Hello::encode() const {
  return json::serialize(json::Object{{"egressMode", nameOf(mode)},
                                      {"kubernetes", hasKubernetes},
                                      {"egressLabel", egressLabel},
                                      {"clusterCIDRs", json::arrayOf(textsOf(podRanges))}});
}

}  // namespace postern::tunnel::native
