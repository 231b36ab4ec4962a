#include "tenant/sync/inventory.h"

#include "base/json_edit.h"
#include "net/testing.h"

namespace postern::tenant::sync {
namespace {

class InventoryTest : public StreamTest {
 protected:
  static json::Value podUsing(const ObjectKey& secret) {
    return json::filledIn(R"({"metadata": {"namespace": "$namespace", "name": "pod", "uid": "1"},
                              "spec": {"volumes": [{"secret": {"secretName": "$name"}}]}})",
                          {{"namespace", secret.name.inNamespace}, {"name", secret.name.name}});
  }

  // Gives its name on the host.
  ObjectKey addCopyOfPodUsing(const ObjectKey& secret, std::string_view phase = "Running") {
    json::Value copy = podUsing({kSecretType, names_.onHost(secret.name)});
    names_.mark(copy, {{secret.name.inNamespace, "pod"}, "1"});
    json::put(copy, "/spec/nodeName", "node1");
    json::put(copy, "/status",
              json::filledIn(R"({"phase": "$phase", "podIPs": [{"ip": "10.0.0.7"}]})",
                             {{"phase", phase}}));
    ObjectKey onHost{kPodType, kube::nameOf(copy)};
    inventory_.noteOnHost(onHost, &copy);
    return onHost;
  }

  const ObjectKey secret_{kSecretType, {"c", "a-x-b"}};
  const ObjectKey namesake_{kSecretType, {"b-x-c", "a"}};
  const tenant::Names names_{{.name = "vc", .hostNamespace = "host"}};
  WorkQueue queue_;
  Inventory inventory_{names_, queue_};
};

TEST_F(InventoryTest, ANameIsTakenUntilThePodIsGoneFromBothSides) {
  const json::Value pod = podUsing(secret_);
  inventory_.noteInTenant({kPodType, kube::nameOf(pod)}, &pod);
  EXPECT_TRUE(inventory_.hasRival(namesake_));
  EXPECT_FALSE(inventory_.isHeldByRival(namesake_));
  inventory_.holdNamesFor(kube::nameOf(pod));
  EXPECT_TRUE(inventory_.isHeldByRival(namesake_));
  const ObjectKey copy = addCopyOfPodUsing(secret_);
  EXPECT_TRUE(queue_.isWaiting(secret_));
  EXPECT_FALSE(inventory_.hasRival(secret_));
  EXPECT_FALSE(inventory_.isUsed(namesake_));

  inventory_.noteInTenant({kPodType, kube::nameOf(pod)}, nullptr);
  EXPECT_TRUE(inventory_.isUsed(secret_));
  EXPECT_TRUE(inventory_.isHeldByRival(namesake_));

  inventory_.noteOnHost(copy, nullptr);
  EXPECT_FALSE(inventory_.isUsed(secret_));
  EXPECT_FALSE(inventory_.isHeldByRival(namesake_));
}

TEST_F(InventoryTest, APodThatHasEndedHasNoAddress) {
  const ObjectName endpoints{"c", "by-hand"};
  addCopyOfPodUsing(secret_);
  inventory_.followAddress(ip("10.0.0.7"), {kEndpointsType, endpoints});
  ASSERT_NE(inventory_.podAt(ip("10.0.0.7")), nullptr);
  EXPECT_FALSE(queue_.isWaiting({kEndpointsType, endpoints}));

  addCopyOfPodUsing(secret_, "Succeeded");
  EXPECT_EQ(inventory_.podAt(ip("10.0.0.7")), nullptr);
  EXPECT_TRUE(queue_.isWaiting({kEndpointsType, endpoints}));
}

TEST_F(InventoryTest, AForgottenNamespaceLeavesNothing) {
  addCopyOfPodUsing(secret_);
  EXPECT_TRUE(inventory_.isNodeUsed("node1"));
  for (const ObjectKey& copy : inventory_.inHostNamespace("host"))
    inventory_.noteOnHost(copy, nullptr);
  EXPECT_FALSE(inventory_.isNodeUsed("node1"));
  EXPECT_FALSE(inventory_.isUsed(secret_));
  EXPECT_EQ(inventory_.countOnHost(kPodType), 0);
}

}  // namespace
}  // namespace postern::tenant::sync
