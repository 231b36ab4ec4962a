#include "tenant/names.h"

#include <rapidcheck.h>

#include "base/testing.h"
#include "base/text.h"
#include "kube/selectors.h"

namespace postern::tenant {
namespace {

const Names kSingle({.name = "vc1", .hostNamespace = "team-a"});
const Names kMulti({.name = "vc1", .hostNamespace = "team-a", .isMultiNamespace = true});

json::Value copyOf(const Names& names, const ObjectName& name) {
  json::Value copy;
  names.mark(copy, {name, "uid"});
  return copy;
}

// Of few letters, so that names which differ only in where a hyphen falls are common.
std::string someName(size_t longest, const std::vector<std::string>& separators) {
  std::string name = "a";
  for (const size_t length = *rc::gen::inRange<size_t>(1, longest - 3); name.size() < length;)
    name += *rc::gen::elementOf(separators) + *rc::gen::element('a', 'x');
  return name;
}

TEST(Names, AreThoseThatVclusterGives) {
  const auto hostName = [](const ObjectName& name) { return kSingle.onHost(name).name; };
  EXPECT_EQ(kSingle.onHost({"default", "nginx"}).text(), "team-a/nginx-x-default-x-vc1");
  EXPECT_EQ(hostName({"monitoring", "prometheus-kube-state-metrics-6d7b8c9f5d-x2k4p"}),
            "prometheus-kube-state-metrics-6d7b8c9f5d-x2k4p-x-mon-c05de6d5ef");
  const std::string many(47, 'a');
  EXPECT_EQ(hostName({"default", many}), many + "-x-default-x-vc1");
  EXPECT_EQ(hostName({"default", many + "a"}), many + "a-x-d-4e2e1f6029");
  EXPECT_EQ(hostName({"default", many + "aaaa.b"}), many + "aaaa-5c6208713d");
  EXPECT_EQ(kSingle.labelKey("app"), "vcluster.loft.sh/label-vc1-x-a172cedcae");
  EXPECT_EQ(kMulti.onHost({"default", "nginx"}).text(), "vcluster-37a8eec1-1947a28f/nginx");
  EXPECT_EQ(kMulti.onHost({"default", "kube-root-ca.crt"}).name, "vcluster-kube-root-ca.crt-x-vc1");
  EXPECT_EQ(kMulti.labelKey("app"), kSingle.labelKey("app"));
  EXPECT_NE(kMulti.labelKey(std::string(kTenantLabel)), kTenantLabel);
}

TEST(Names, ACopyTellsCollidingNamesApart) {
  const ObjectName one{"c", "a-x-b"};
  const ObjectName other{"b-x-c", "a"};
  ASSERT_EQ(kSingle.onHost(one), kSingle.onHost(other));
  EXPECT_EQ(kSingle.ownerOf(copyOf(kSingle, one))->name, one);
  EXPECT_EQ(kSingle.ownerOf(copyOf(kSingle, other))->name, other);
}

TEST(Names, AnotherTenantsOrARenamedCopyIsNobodys) {
  const Names neighbour({.name = "vc2", .hostNamespace = "team-a"});
  EXPECT_FALSE(kSingle.ownerOf(copyOf(neighbour, {"default", "a"})));
  json::Value renamed = copyOf(kSingle, {"default", "a"});
  renamed.at_pointer("/metadata/name") = "b";
  EXPECT_FALSE(kSingle.ownerOf(renamed));
}

TEST(Names, EveryNameIsValidOnTheHostAndLeadsBack) {
  EXPECT_TRUE(rc::check([] {
    const ObjectName name{someName(63, {"", "-"}), someName(253, {"", "-", "."})};
    for (const Names* names : {&kSingle, &kMulti}) {
      const ObjectName onHost = names->onHost(name);
      RC_ASSERT(isDnsName(onHost.name) && isDnsName(onHost.inNamespace));
      RC_ASSERT(names->ownerOf(copyOf(*names, name))->name == name);
    }
    RC_ASSERT(kSingle.onHost(name).name.size() <= 63U);
    const Names longNamed({.name = name.inNamespace});
    RC_ASSERT(kube::isLabelKey(longNamed.labelKey(name.name)));
    const std::string service = kSingle.nodeService(name.name);
    RC_ASSERT(isDnsName(service) && service.size() <= 63U && !service.contains('.'));
  }));
}

TEST(Names, TheHostsMessagesGetTheTenantsNames) {
  EXPECT_EQ(kSingle.inTenantsWords(
                {"shop", "web"}, "team-a/web-x-shop-x-vc1: secret \"key-x-shop-x-vc1\" not found"),
            "shop/web: secret \"key\" not found");
  EXPECT_EQ(kMulti.inTenantsWords({"default", "v"}, "v_vcluster-37a8eec1-1947a28f(uid)"),
            "v_default(uid)");
  const ObjectName cutShort{"shop", std::string(70, 'a')};
  EXPECT_EQ(kSingle.inTenantsWords(cutShort, kSingle.onHost(cutShort).text()), cutShort.text());
  EXPECT_EQ(kMulti.inTenantsWords({"", "default"}, "no vcluster-37a8eec1-1947a28f"), "no default");
}

TEST(Names, ANameThatHoldsTheHostsNamespaceIsKeptInAMessage) {
  EXPECT_EQ(
      kSingle.inTenantsWords({"shop", "team-a-web"},
                             "team-a-web-x-shop-x-vc1 in team-a needs my-team-a-x-shop-x-vc1"),
      "team-a-web in shop needs my-team-a");
}

TEST(Names, NodesThatDifferByADotHaveTheirOwnHostNames) {
  EXPECT_EQ(kSingle.nodeHostName("a-b"), "a-b.nodes.cluster.local");
  EXPECT_NE(kSingle.nodeHostName("a.b"), kSingle.nodeHostName("a-b"));
}

}  // namespace
}  // namespace postern::tenant
