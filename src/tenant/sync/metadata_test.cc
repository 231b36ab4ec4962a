#include "tenant/sync/metadata.h"

#include "base/json_edit.h"
#include "base/testing.h"
#include "tenant/sync/allowed_keys.h"
#include "tenant/sync/pod/downward_api.h"

namespace postern::tenant::sync {
namespace {

class CopiedMetadata : public testing::Test {
 protected:
  json::Value draft(const json::Value& present = nullptr) {
    return draftOfCopy(names_, settings_, pod_, present);
  }

  // Whether an annotation with this key reaches the host.
  bool passes(std::string_view key, std::string_view value = "tenant's") {
    annotate(pod_, key, value);
    return kube::annotationOf(draft(), key) == value;
  }

  void haveItRead(std::string_view path) {
    json::put(pod_, "/spec",
              json::filledIn(R"({"containers": [{"env": [
        {"valueFrom": {"fieldRef": {"fieldPath": "$path"}}}]}]})",
                             {{"path", path}}));
  }

  // What a kubelet would give the copy's container for that field.
  std::string read(std::string_view path, const kube::Labels& addedByHost = {}) {
    haveItRead(path);
    json::Value copy = draft();
    redirectDownwardApi(copy.at("spec"), kube::labelsAt(pod_, "/metadata/labels"), names_);
    annotateForDownwardApi(pod_, copy);
    for (const std::string& key : keysReadBy(copy, "labels"))
      return addedByHost.contains(key) ? addedByHost.at(key) : kube::labelOf(copy, key);
    return kube::annotationOf(copy, *keysReadBy(copy, "annotations").begin());
  }

  const tenant::Names names_{{.name = "vc", .hostNamespace = "host", .isMultiNamespace = true}};
  Settings settings_;
  json::Value pod_ = json::parse(R"({"metadata": {"namespace": "shop", "name": "web", "uid": "1",
      "labels": {"sidecar.mesh.test/inject": "true"}}})")
                         .value();
};

TEST_F(CopiedMetadata, KeepsALoadBalancerPrivateButCannotPublishIt) {
  EXPECT_TRUE(passes("networking.gke.io/load-balancer-type", "Internal"));
  EXPECT_TRUE(passes("service.beta.kubernetes.io/load-balancer-source-ranges", "192.0.2.0/24"));
  EXPECT_TRUE(passes("service.beta.kubernetes.io/aws-load-balancer-scheme", "internal"));
  EXPECT_FALSE(passes("service.beta.kubernetes.io/aws-load-balancer-scheme", "internet-facing"));
}

TEST_F(CopiedMetadata, OnlyAllowedAnnotationsPassAndTheTenantLearnsOfTheOthers) {
  settings_.allowedAnnotations = {"exact", "scrape.test/*"};
  for (const char* key : {"exact", "scrape.test/port", "service.kubernetes.io/topology-mode"})
    EXPECT_TRUE(passes(key)) << key;
  for (const char* key : {"exactly", "dns.test/hostname", "meta.helm.sh/release-name"})
    EXPECT_FALSE(passes(key)) << key;
  EXPECT_THAT(annotationsLeftOut(settings_, pod_),
              testing::ElementsAre("dns.test/hostname", "exactly"));
}

TEST_F(CopiedMetadata, AWildcardCoversNeitherNetworkPluginsNorMarks) {
  settings_.allowedAnnotations = {"*", "ipam.cilium.io/ip-pool"};
  settings_.allowedLabels = {"*"};
  EXPECT_TRUE(passes("anything"));
  EXPECT_TRUE(passes("ipam.cilium.io/ip-pool"));
  for (const char* key : {"k8s.v1.cni.cncf.io/networks", "postern/kept", "pv.kubernetes.io/x"})
    EXPECT_FALSE(passes(key)) << key;
  json::put(pod_, "/metadata/labels/postern~1workloads-of", "other");
  EXPECT_EQ(kube::labelOf(draft(), "postern/workloads-of"), "");
}

TEST_F(CopiedMetadata, TheHostsKeysStayAndOneThatIsNoLongerAllowedGoes) {
  settings_.allowedAnnotations = {"*"};
  for (const char* key : {"hosts", "own"}) annotate(pod_, key, "tenant's");
  json::Value present;
  annotate(present, "hosts", "host's");
  present = draft(present);
  EXPECT_EQ(kube::annotationOf(present, "own"), "tenant's");
  settings_.allowedAnnotations.clear();
  EXPECT_EQ(kube::annotationOf(draft(present), "own"), "");
  EXPECT_EQ(kube::annotationOf(draft(present), "hosts"), "host's");
}

TEST_F(CopiedMetadata, ALabelHasItsOwnKeyOnlyIfThatIsAllowed) {
  const std::string key = "sidecar.mesh.test/inject";
  EXPECT_EQ(kube::labelOf(draft(), key), "");
  settings_.allowedLabels = {key};
  EXPECT_EQ(kube::labelOf(draft(), key), "true");
  EXPECT_EQ(kube::labelOf(draft(), names_.labelKey(key)), "true");
}

TEST_F(CopiedMetadata, APodReadsWhatWasLeftOutAndTheZoneThatTheHostGivesIt) {
  annotate(pod_, "own", "value");
  EXPECT_EQ(read("metadata.annotations['own']"), "value");
  EXPECT_EQ(read("metadata.name"), "web");
  const kube::Labels zone{{"topology.kubernetes.io/zone", "north"}};
  EXPECT_EQ(read("metadata.labels['sidecar.mesh.test/inject']", zone), "true");
  EXPECT_EQ(read("metadata.labels['topology.kubernetes.io/zone']", zone), "north");
}

TEST_F(CopiedMetadata, ACopyKeepsAKeyThatItsOwnSpecReads) {
  settings_.allowedAnnotations = {"*"};
  annotate(pod_, "own", "value");
  haveItRead("metadata.annotations['own']");
  const json::Value present = draft();
  settings_.allowedAnnotations.clear();
  EXPECT_EQ(kube::annotationOf(draft(present), "own"), "value");
  EXPECT_EQ(kube::annotationOf(draft(), "own"), "");
}

TEST(KeyPattern, IsAKeyOrTheStartOfOne) {
  for (const char* good : {"*", "a", "a.test/*", "a.test/b-*"}) EXPECT_TRUE(isKeyPattern(good));
  for (const char* bad : {"", "*.test/a", "a b", "a/b/*"}) EXPECT_FALSE(isKeyPattern(bad)) << bad;
}

}  // namespace
}  // namespace postern::tenant::sync
