#include "tunnel/native/protocol.h"

#include <algorithm>

#include "base/crypto.h"
#include "base/text.h"
#include "kube/objects.h"

namespace postern::tunnel::native {
namespace {

constexpr std::string_view kOpenHeader = "postern-open";
constexpr std::string_view kTimeoutHeader = "postern-timeout";
constexpr std::string_view kNodeHeader = "postern-node";
constexpr std::string_view kResumeHeader = "postern-resume";

}  // namespace

Result<Hello> Hello::decode(std::string_view text) {
  TRY_ASSIGN(const json::Value value, json::parse(text));
  // A mode from a later release is read as the narrowest, not refused.
  Hello hello{parseEgressMode(json::text(value, "/egressMode")).value_or(EgressMode::Agent),
              json::flag(value, "/kubernetes"), json::text(value, "/egressLabel"),
              kube::rangesAt(value, "/clusterCIDRs")};
  hello.servers = hostPortsAmong(json::texts(value, "/servers"));
  hello.authorities = json::text(value, "/authorities");
  hello.hasPodNetwork = json::flag(value, "/podNetwork");
  hello.hasChannels = json::flag(value, "/channels");
  hello.isDraining = json::flag(value, "/draining");
  for (const json::Value& run : json::items(value, "/runs"))
    hello.runs.push_back({json::text(run, "/server"), json::number(run, "/started")});
  return hello;
}

std::string Hello::encode() const {
  json::Array running;
  for (const ServerRun& run : runs)
    running.push_back(json::Object{{"server", run.server}, {"started", run.started}});
  return json::serialize(json::Object{{"egressMode", nameOf(mode)},
                                      {"kubernetes", hasKubernetes},
                                      {"egressLabel", egressLabel},
                                      {"clusterCIDRs", json::arrayOf(textsOf(podRanges))},
                                      {"servers", json::arrayOf(textsOf(servers))},
                                      {"authorities", authorities},
                                      {"podNetwork", hasPodNetwork},
                                      {"channels", hasChannels},
                                      {"draining", isDraining},
                                      {"runs", std::move(running)}});
}

std::string digestOf(const pki::Chain& serverAuthorities, const pki::Chain& clientAuthorities) {
  return sha256(pki::toPem(serverAuthorities) + pki::toPem(clientAuthorities));
}

StreamTag tagIn(const http::Headers& headers) {
  if (headers.has(kResumeHeader)) return {std::string(headers.get(kResumeHeader)), true};
  const auto milliseconds = parseNumber<uint32_t>(headers.get(kTimeoutHeader)).value_or(0);
  return {std::string(headers.get(kOpenHeader)), false,
          std::min<Duration>(milliseconds * 1ms, kLongestResumeTimeout),
          std::string(headers.get(kNodeHeader))};
}

void addTag(http::Headers& headers, const StreamTag& tag) {
  if (tag.resumes) headers.add(kResumeHeader, tag.id);
  if (!tag.opens()) return;
  headers.add(kOpenHeader, tag.id);
  headers.add(kTimeoutHeader, std::to_string(tag.timeout / 1ms));
  if (!tag.node.empty()) headers.add(kNodeHeader, tag.node);
}

}  // namespace postern::tunnel::native
