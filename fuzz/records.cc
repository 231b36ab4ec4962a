// What Postern stores, and what it hears from its peers and from the API server.

#include "base/encoding.h"
#include "base/text.h"
#include "fleet/diagnosis.h"
#include "fleet/histories.h"
#include "ha/peers/announcements.h"
#include "ha/rotation/encryption_file.h"
#include "ha/rotation/encryption_metrics.h"
#include "ha/rotation/secrets.h"
#include "kube/labels.h"
#include "kube/objects.h"
#include "kube/status.h"
#include "nodes/join/protocol.h"
#include "nodes/join/server/agent_config.h"
#include "routing/claim_order.h"
#include "store/bootstrap_token.h"
#include "store/node_record.h"
#include "target.h"
#include "tenant/tenant_spec.h"
#include "tunnel/native/protocol.h"

namespace postern::fuzz {
namespace {

bool checkNodeRecord(std::string_view input) {
  const auto record = store::NodeRecord::decode("a", input);
  if (!accepted(record)) return false;
  require(store::NodeRecord::decode("a", record->encode()) == *record);
  std::ignore = formatTime(record->firstExpiry().value_or(record->joined));
  return true;
}

bool checkBootstrapToken(std::string_view input) {
  const auto token = store::BootstrapToken::decode(jsonIn(input));
  if (!accepted(token)) return false;
  require(store::BootstrapToken::decode(reread(token->encode())) == *token);
  return true;
}

const Target kStoredRecords("stored-records", eachOf<checkNodeRecord, checkBootstrapToken>,
                            {R"({"format": 1, "state": "admitted",
  "addresses": ["192.0.2.1"], "keys": [{"purpose": "a", "sha256": "b", "until": 9, "issuer": "c"}],
  "joined": 1, "certifiedAfter": 2, "retiredKeys": ["d"], "quarantined": true,
  "tokenMarks": {"labels": ["e=f"], "taints": ["g=h:NoSchedule"]}, "ownMarks": {}})",
                             R"({"format": 1,
  "id": "abcdef", "expires": "2030-01-02T03:04:05Z", "singleUse": true, "node": "a",
  "labels": ["b=c"], "taints": ["d:NoExecute"], "usedBy": "a"})"});

bool checkSharedSecrets(std::string_view input) {
  accepted(rotation::Secrets::decode(jsonIn(input)));
  const auto files = rotation::filesIn(jsonIn(input));
  if (accepted(files))
    require(rotation::filesIn(reread(rotation::payloadOf(*files, {}))) == *files);
  const auto state = rotation::State::decode(input);
  if (accepted(state)) require(rotation::State::decode(state->encode()) == *state);
  return files || state;
}

bool checkEncryptionFile(std::string_view input) {
  rotation::Files files{{"EncryptionConfig", std::string(input)}};
  const auto file = rotation::EncryptionFile::in(files);
  if (!accepted(file)) return false;
  file->storeIn(files);
  require(rotation::EncryptionFile::in(files) == *file);
  return true;
}

bool checkEncryptionMetrics(std::string_view input) {
  rotation::EncryptionMetrics metrics(rotation::StoredEncryptionFile{"ours", "new", 1000});
  for (const std::string_view line : splitAt(input, '\n')) metrics.read(line);
  const rotation::LoadedFile loaded = metrics.conclude(1100);
  require(loaded.hash.empty() != loaded.problem.empty());
  require(loaded.hash.empty() || input.contains("sha256:") || input.contains("\"new:"));
  return !loaded.hash.empty();
}

const Target kSharedSecrets(
    "shared-secrets", eachOf<checkSharedSecrets, checkEncryptionFile, checkEncryptionMetrics>,
    {R"({"resources": [
  {"resources": ["secrets"], "providers": [{"aescbc": {"keys": [{"name": "a", "secret": "YQ=="}]}},
    {"secretbox": {"keys": [{"name": "b", "secret": "Yg=="}]}}, {"identity": {}}]}]})",
     R"({"format": 1, "generation": 2, "changed": "2030-01-02T03:04:05Z",
  "cluster": "a", "restarts": ["b"], "rewriting": {"server": "c", "keepsKeys": true},
  "changeover": {"began": "2030-01-02T03:04:05Z", "bundles": {"ServerCA": "d"}, "oldLeaseKey": "00"}})",
     R"({"ServerCA": {"Content": "YQ=="}, "IPSECKey": {"Content": "Yg=="}})",
     R"(process_start_time_seconds 1.05e+03
workqueue_work_duration_seconds_count{name="encryption-provider-config-automatic-reload-controller"} 1
apiserver_storage_transformation_operations_total{transformation_type="to_storage",transformer_prefix="new:"} 1
kubernetes_build_info{git_version="v1.30.3"} 1)"});

bool checkTenantSpec(std::string_view input) {
  const auto tenantSpec = tenant::TenantSpec::fromJson(jsonIn(input));
  if (!accepted(tenantSpec)) return false;
  require(tenant::TenantSpec::fromJson(reread(tenantSpec->toJson())).value().toJson() ==
          tenantSpec->toJson());
  return true;
}

const Target kTenantSpec("charter", checkTenantSpec, {R"({"format": 1, "name": "a",
  "controlNamespace": "postern-a", "hostNamespace": "c", "clusterDomain": "cluster.local",
  "podSecurity": "baseline", "advertise": "192.0.2.1:443", "multiNamespace": false,
  "serviceCidr": ["10.43.0.0/16"], "tlsSan": ["d.example"], "allowEgress": ["10.1.0.0/16"],
  "denyEgress": ["10.2.0.0/16"], "allowControlEgress": ["10.3.0.0/16:443"], "rights": 2,
  "quota": ["requests.cpu=1500m", "requests.memory=1.5Gi"], "defaultLimits": ["cpu=1e3"],
  "maxPriority": "7", "storageClass": ["*"], "ingressHost": ["*.e.example"],
  "allowIngress": ["f", "10.4.0.0/16"], "syncKind": ["widgets.g.example/v1/Widget"]})"});

bool checkHello(std::string_view input) {
  const auto hello = tunnel::native::Hello::decode(input);
  if (!accepted(hello)) return false;
  require(tunnel::native::Hello::decode(hello->encode()).value().encode() == hello->encode());
  require(tunnel::native::Hello::decode(hello->encode()).value().runs == hello->runs);
  return true;
}

bool checkAgentConfig(std::string_view input) {
  const routing::Policy policy{.podRanges = join::rangesUnder(jsonIn(input), "ClusterIPRange")};
  const json::Value written = reread(join::agentConfig(policy, {}, nullptr).value());
  require(join::rangesUnder(written, "ClusterIPRange") == policy.podRanges);
  return !policy.podRanges.empty();
}

const Target kAgentSettings("agent-settings", eachOf<checkHello, checkAgentConfig>,
                            {R"({"egressMode": "pod", "kubernetes": true,
  "egressLabel": "a", "clusterCIDRs": ["10.42.0.0/16"], "servers": ["b:1"], "draining": false,
  "runs": [{"server": "b:1", "started": 1900000000000}]})",
                             R"({"ClusterIPRanges": [{"IP": "10.42.0.0", "Mask": "//8AAA=="},
  {"IP": "fd00::", "Mask": "/wAAAAAAAAAAAAAAAAAAAA=="}]})"});

bool checkAnnouncements(std::string_view input) {
  const json::Value line = jsonIn(input);
  const auto serverState = peers::ServerState::decode(line);
  if (accepted(serverState))
    require(peers::ServerState::decode(reread(serverState->encode())) == *serverState);
  const auto announcement = peers::TunnelAnnouncement::decode(line);
  if (announcement) {
    require(peers::TunnelAnnouncement::decode(reread(announcement->encode())).value().encode() ==
            announcement->encode());
    require(Clock::now() - announcement->age <= Clock::now());
  }
  return serverState || announcement;
}

bool checkHistory(std::string_view input) {
  const json::Value line = jsonIn(input);
  const fleet::History history = fleet::History::decode(line);
  require(history.connections.size() <= fleet::History::kMostConnections);
  require(fleet::History::decode(reread(history.encode())).connections.size() ==
          history.connections.size());
  fleet::Histories histories({fleet::CommonText("own:1"), fleet::instantNow()});
  histories.merge(line, fleet::Histories::From::Server);
  for (const bool isConnected : {false, true}) {
    const fleet::Diagnosis found = fleet::diagnose({.name = "a",
                                                    .isConnected = isConnected,
                                                    .object = kube::Node(),
                                                    .history = histories.of("a"),
                                                    .outages = histories.outages()});
    require(hasNoControls(found.summary) &&
            found.cause.empty() == (found.health == fleet::Health::Ok));
  }
  return !history.connections.empty() || json::at(line, "/alive").is_number();
}

const Target kHistory(
    "node-history", checkHistory,
    {R"({"node":"a","connections":[{"server":"b:1","started":1,"began":2,"from":"192.0.2.1:2",
  "clockAhead":600,"ended":3,"loss":"link-silent","detail":"x"}],"duplicate":{"seen":4}})",
     R"({"server":"b:1","started":1,"alive":5,"own":true})"});

const Target kAnnouncements(
    "peer-news", checkAnnouncements,
    {R"({"kind": "server", "address": "a:1", "advertised": "b:2", "generation": 3, "started": 4})",
     R"({"kind": "agent", "key": "a", "via": "postern", "from": "b:1", "instance": 4000000000})",
     R"({"kind": "konnectivity", "key": "a", "via": "konnectivity", "from": "b:1",
  "ageMilliseconds": 5, "identifiers": "host=a", "user": "c", "draining": true})"});

bool checkKubeObjects(std::string_view input) {
  const json::Value object = jsonIn(input);
  std::ignore = kube::Node::from(object, "egress").addresses();
  std::ignore = kube::Pod::from(object);
  std::ignore =
      kube::selects(json::at(object, "/selector"), kube::labelsAt(object, "/metadata/labels"));
  require(hasNoControls(kube::errorIn({.status = 403}, input).message));
  return object.is_object();
}

bool checkClaimOrder(std::string_view input) {
  const auto order = routing::ClaimOrder::decode(input);
  if (!accepted(order)) return false;
  require(routing::ClaimOrder::decode(order->encode()).value().encode() == order->encode());
  return true;
}

const Target kKubeObjects("kube-objects", eachOf<checkKubeObjects, checkClaimOrder>,
                          {R"({"format": 1, "hostnames": [{"claim": "a", "order": ["b", "c"]}],
  "podAddresses": [{"claim": "10.42.0.2", "order": ["n/p", "n/q"]}], "lateRanges": ["b"]})",
                           R"({"metadata": {"labels": {"egress": "pod"}},
  "spec": {"podCIDRs": ["10.42.0.0/24"]}, "status": {"daemonEndpoints": {"kubeletEndpoint": {"Port": 1}},
  "addresses": [{"type": "InternalIP", "address": "192.0.2.1"}, {"type": "Hostname", "address": "a"}]},
  "selector": {"matchExpressions": [{"key": "egress", "operator": "In", "values": ["pod"]}]}})",
                           R"({"spec": {"nodeName": "a", "hostNetwork": true,
  "containers": [{"ports": [{"containerPort": 80, "protocol": "TCP"}]}]},
  "status": {"phase": "Running", "podIPs": [{"ip": "10.42.0.2"}]}})",
                           R"({"kind": "Status", "message": "no", "reason": "Forbidden"})"});

}  // namespace
}  // namespace postern::fuzz
