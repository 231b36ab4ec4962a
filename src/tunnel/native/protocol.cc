#include "tunnel/native/protocol.h"

#include "base/crypto.h"
#include "kube/objects.h"

namespace postern::tunnel::native {

Result<Hello> Hello::decode(std::string_view text) {
  TRY_ASSIGN(const json::Value value, json::parse(text));
  // A mode from a later release is read as the narrowest, not refused.
  Hello hello{parseEgressMode(json::text(value, "/egressMode")).value_or(EgressMode::Agent),
              json::flag(value, "/kubernetes"), json::text(value, "/egressLabel"),
              kube::rangesAt(value, "/clusterCIDRs")};
  hello.servers = hostPortsAmong(json::texts(value, "/servers"));
  hello.authorities = json::text(value, "/authorities");
  hello.isDraining = json::flag(value, "/draining");
  return hello;
}

std::string Hello::encode() const {
  return json::serialize(json::Object{{"egressMode", nameOf(mode)},
                                      {"kubernetes", hasKubernetes},
                                      {"egressLabel", egressLabel},
                                      {"clusterCIDRs", json::arrayOf(textsOf(podRanges))},
                                      {"servers", json::arrayOf(textsOf(servers))},
                                      {"authorities", authorities},
                                      {"draining", isDraining}});
}

std::string digestOf(const pki::Chain& serverAuthorities, const pki::Chain& clientAuthorities) {
  return sha256(pki::toPem(serverAuthorities) + pki::toPem(clientAuthorities));
}

StreamTag tagIn(const http::Headers& headers) {
  const bool resumes = headers.has("postern-resume");
  return {std::string(headers.get(resumes ? "postern-resume" : "postern-stream")), resumes};
}

void addTag(http::Headers& headers, const StreamTag& tag) {
  if (!tag.id.empty()) headers.add(tag.resumes ? "postern-resume" : "postern-stream", tag.id);
}

}  // namespace postern::tunnel::native
